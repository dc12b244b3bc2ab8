"""The third dimension: estimated depth, users' own maps, and solids with exact depth."""
