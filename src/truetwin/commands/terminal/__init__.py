"""The `truetwin` command: what the verbs share in parsing and printing."""
