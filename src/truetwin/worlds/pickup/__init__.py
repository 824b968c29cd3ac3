"""An arm with late, lagging motors follows a path, and picks up an unknown payload on the way."""
