"""Adapt a demonstrated motion to a new layout of the objects."""
