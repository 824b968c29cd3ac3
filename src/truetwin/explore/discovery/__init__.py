"""An agent that finds a world's missing physics by experiment, and writes it down as a model."""
