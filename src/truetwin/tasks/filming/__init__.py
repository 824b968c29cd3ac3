"""Film a task's scene as the user's cameras would."""
