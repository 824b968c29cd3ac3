"""Results for people to read: self-contained HTML, and the words and tables in it."""
