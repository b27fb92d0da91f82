"""From the inbox to stored results."""
