"""How long planning takes, and in how much memory, for large data sets and large grids."""
