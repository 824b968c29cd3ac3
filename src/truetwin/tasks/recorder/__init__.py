"""Datasets that are recorded exactly once, with their lineage."""
