"""What anyone may know of the courier task: its rules, and routes on a given map."""
