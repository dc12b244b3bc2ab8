"""Each benchmark's figures, by its own rules."""
