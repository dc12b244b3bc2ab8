"""Relative disparity, in which larger is nearer.

It is not standardised, so that depth which has been dropped is exactly 0.
"""

from ssl_lib.data.inputs.base import Input

DEPTH = Input(
    "depth",
    dtype="u2",
    max_value=2**16 - 1,
    mean=(0.0,),
    std=(1.0,),
    is_colour=False,
    enabled_by="depth.channel",
)
