"""Grade a controller or a policy on a world's held-out seeds."""
