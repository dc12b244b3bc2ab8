"""Starting or joining Ray, dividing its resources among trials, and retrying lost work."""
