"""Motion prototypes."""
