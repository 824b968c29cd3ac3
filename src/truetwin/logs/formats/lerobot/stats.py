"""The statistics that LeRobot normalises with: of one episode, and pooled over many."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truetwin.core.arrays import Ints

Statistics = dict[str, Any]
"""One feature's min, max, mean, std, count and quantiles, as lists."""

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}


def statistics_of(columns: Mapping[str, NDArray[Any]]) -> dict[str, Statistics]:
    """Describe each component of each feature's (frames, width)."""
    return {key: _describe(values) for key, values in columns.items()}


def _describe(values: NDArray[Any]) -> Statistics:
    wide = values.astype(np.float64)  # a long sum in float32 drifts
    quantiles = np.quantile(wide, list(_QUANTILES.values()), axis=0).tolist()
    return {
        "min": values.min(axis=0).tolist(),
        "max": values.max(axis=0).tolist(),
        "mean": wide.mean(axis=0).tolist(),
        "std": wide.std(axis=0).tolist(),
        "count": [len(values)],
        **dict(zip(_QUANTILES, quantiles, strict=True)),
    }


def image_statistics(histogram: Ints, frames: int) -> Statistics:
    """Describe each channel of a (3, 256) histogram, shaped (3, 1, 1) and scaled to 0..1."""
    levels = np.arange(256) / 255
    shares = histogram / histogram.sum(axis=1, keepdims=True)
    mean, below = (shares * levels).sum(axis=1), shares.cumsum(axis=1)
    channels = {
        "min": np.where(histogram, levels, 1).min(axis=1),
        "max": np.where(histogram, levels, 0).max(axis=1),
        "mean": mean,
        "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1)),
        **{name: levels[(below >= share).argmax(axis=1)] for name, share in _QUANTILES.items()},
    }
    return {name: row.reshape(3, 1, 1).tolist() for name, row in channels.items()} | {
        "count": [frames]
    }


def pooled(first: Statistics, second: Statistics) -> Statistics:
    """Describe two sets of frames together.

    Quantiles cannot be pooled exactly. As in LeRobot, the outer ones are the outermost of the two,
    which never narrows a range that is used to normalise; the median is a weighted mean.
    """
    count = first["count"][0] + second["count"][0]
    share = second["count"][0] / count

    def mix(a: Any, b: Any) -> Any:
        return (1 - share) * np.asarray(a) + share * np.asarray(b)

    gap = np.subtract(second["mean"], first["mean"])
    within = mix(np.square(first["std"]), np.square(second["std"]))
    both = {
        **{name: np.minimum(first[name], second[name]) for name in ("min", "q01", "q10")},
        **{name: np.maximum(first[name], second[name]) for name in ("max", "q90", "q99")},
        **{name: mix(first[name], second[name]) for name in ("mean", "q50")},
        "std": np.sqrt(within + share * (1 - share) * gap**2),
        "count": np.array([count]),
    }
    return {name: both[name].tolist() for name in first}
