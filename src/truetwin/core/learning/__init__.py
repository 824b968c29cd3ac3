"""Small networks and their training. Training needs JAX; running them does not."""
