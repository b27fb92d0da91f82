"""What runs Assay's work, whatever that work is: the background loop, worker processes and the log."""
