"""Checks on planned motion."""
