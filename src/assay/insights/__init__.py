"""Reading results: summaries, traces, diagnosis and calibration."""
