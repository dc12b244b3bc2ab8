"""Settings: their declarations, the recipes, and checking a user's values against them."""
