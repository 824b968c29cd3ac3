"""Make episodes from plans, each validated in the twin."""
