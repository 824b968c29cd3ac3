"""Find a model's gripper, and how its fingers open, close and pinch."""
