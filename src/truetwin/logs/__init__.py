"""Recorded motion, its units and its quality."""
