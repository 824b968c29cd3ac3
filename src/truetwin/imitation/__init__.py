"""Policies learned from demonstrations. Training needs JAX; running a policy does not."""
