"""Hog, judge and sentiment evaluators behind one protocol."""
