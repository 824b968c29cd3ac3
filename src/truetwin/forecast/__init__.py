"""Forecast a real arm's hidden states from a simulated run and a visible prefix."""
