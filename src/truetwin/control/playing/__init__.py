"""Play commands on a real arm, or on its twin, and record what it does."""
