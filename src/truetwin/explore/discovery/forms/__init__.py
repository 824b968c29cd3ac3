"""The forms of the language. Each file declares some, and offers them to the search."""
