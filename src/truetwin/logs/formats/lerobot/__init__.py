"""Read, write and check LeRobot datasets."""
