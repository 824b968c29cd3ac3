"""Torque controllers, and the model of the arm that they share."""
