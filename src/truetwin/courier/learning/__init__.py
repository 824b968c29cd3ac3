"""Train the courier's network from demonstrations."""
