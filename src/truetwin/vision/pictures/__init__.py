"""Pictures like a real camera's, drawn on the CPU, and what real frames say of how to draw them."""
