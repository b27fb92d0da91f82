"""The Hog language."""
