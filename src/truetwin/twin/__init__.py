"""The twin: rigid-body physics plus mechanisms, on two engines."""
