"""The final evaluation of the best trials: who gets it, and running it on Ray."""
