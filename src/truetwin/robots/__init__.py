"""Models of arms, from MJCF or URDF: their kinematics, grippers and clearance."""
