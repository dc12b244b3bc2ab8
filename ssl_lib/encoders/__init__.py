"""A trained encoder, away from its sweep."""
