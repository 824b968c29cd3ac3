"""From video frames and joint angles to cameras and joint zeros. Knows no dynamics."""
