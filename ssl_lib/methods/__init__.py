"""Self-supervised methods. Each is one module: its options, heads, loss and state."""

METHODS = {"byol": "Byol", "simsiam": "SimSiam", "swav": "Swav", "moco": "Moco"}  # module: class
