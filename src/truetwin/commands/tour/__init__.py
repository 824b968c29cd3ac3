"""`truetwin tour`."""
