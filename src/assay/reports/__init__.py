"""Reports and alerts: when they are due, what they say, and their delivery."""
