"""Hog beside PostHog's Node VM: speed (`__main__`), agreement (`differential`), and fuzzing (`fuzz`)."""
