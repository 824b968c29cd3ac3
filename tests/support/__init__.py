"""Builders of twins, motions and log files that tests share."""
