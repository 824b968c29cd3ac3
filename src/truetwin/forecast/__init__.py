"""Forecast a real arm's hidden states from a simulated run and a visible prefix."""

from truetwin.forecast.forecaster import Forecaster
from truetwin.forecast.model import Forecast
from truetwin.formats.contest import read_trajectories
from truetwin.logs.trajectory import Trajectory

__all__ = ["Forecast", "Forecaster", "Trajectory", "read_trajectories"]
