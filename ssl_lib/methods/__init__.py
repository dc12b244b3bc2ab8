"""Self-supervised methods. Each is one module: its heads, its loss and its state."""

from ssl_lib.methods.byol import Byol

METHODS = {"byol": Byol}
