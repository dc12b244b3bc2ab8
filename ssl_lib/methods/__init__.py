"""Self-supervised methods. Each is one module, with its options, heads, loss and state."""
