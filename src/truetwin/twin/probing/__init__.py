"""Design the motion that is expected to teach the most about an arm."""
