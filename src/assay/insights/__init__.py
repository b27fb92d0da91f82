"""What results mean: summaries, coverage, traces and diagnosis."""
