"""Built-in 3D scenes with exact ground truth: solids, scenes of them, and the data set."""
