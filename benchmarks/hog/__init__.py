"""Hog beside PostHog's Node VM: speed (`speed`), agreement (`differential`), and fuzzing (`fuzz`)."""
