"""Decide the unit, sign and zero in which each channel of a log counts."""
