"""The commands that make the real arm follow a path, despite its delay, sag and friction."""
