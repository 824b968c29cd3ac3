"""Picking and placing with the stand-in arm."""
