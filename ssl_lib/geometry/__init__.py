"""The third dimension of a photo: estimated depth, or the maps that a user brings."""
