"""Simulate a twin: the vector kernel in free air, and MuJoCo in a scene."""
