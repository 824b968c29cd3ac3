"""How long jobs tell a front end what they are doing."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with the current activity and the share of the job that is done, 0 to 1."""


def silent(activity: str, share: float) -> None:
    """Report nothing."""


def portion(progress: Progress, start: float, stop: float) -> Progress:
    """Return the reporter for a stage that covers `start` to `stop` of the job."""
    return lambda activity, share: progress(activity, start + share * (stop - start))
