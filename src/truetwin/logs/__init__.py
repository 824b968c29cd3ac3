"""From any file to a `Recording`, and to the findings about it."""
