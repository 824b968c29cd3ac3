"""Tools with which a language model drives truetwin, and the sandbox for what it writes."""
