"""Distances and overlaps between an arm's parts, and to its table."""
