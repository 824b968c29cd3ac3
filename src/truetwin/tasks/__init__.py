"""The twin in a scene: annotation, planning, recording and policies."""
