"""The courier world: hidden maps, starts and stalls, and the score of a policy on them."""
