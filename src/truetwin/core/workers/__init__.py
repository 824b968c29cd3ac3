"""Run jobs in other processes or on a Ray cluster, and survive their loss."""
