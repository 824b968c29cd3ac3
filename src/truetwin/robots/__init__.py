"""Rigid-body models of arms, from MJCF or URDF."""
