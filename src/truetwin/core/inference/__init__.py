"""Parameters, robust losses and optimisers. Nothing here knows about robots."""
