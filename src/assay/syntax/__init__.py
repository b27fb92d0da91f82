"""One grammar for Hog and HogQL."""
