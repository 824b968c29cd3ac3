"""Running one job over many inputs."""
