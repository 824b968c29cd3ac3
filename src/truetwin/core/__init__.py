"""Stored files, workers, inference and progress. Nothing here knows a robot."""
