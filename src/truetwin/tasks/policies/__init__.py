"""Arm policies learned from a dataset. Training needs JAX; running one does not."""
