"""A local model reads the mood of what a person wrote."""
