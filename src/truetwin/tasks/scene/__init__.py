"""The twin at a table with objects: build the scene, run a motion, judge it."""
