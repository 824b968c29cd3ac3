"""The language of laws: typed expressions, and how they are written as Python and in words."""
