"""What anyone may know of the courier task: its rules, routes, files and learners."""
