"""Simulated tasks that hold a hidden truth. No learner may import them."""
