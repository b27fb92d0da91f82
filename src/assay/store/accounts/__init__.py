"""The organisation, its projects, and who may use them."""
