"""Alerts: what they watch for, and the watching."""
