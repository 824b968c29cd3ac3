"""A camera's delay, roughly, before anything is known of its pose."""

from collections.abc import Sequence

import numpy as np

from truetwin.vision.clips import Watched

_DELAYS_S = np.linspace(-1.5, 1.5, 61)
_TRACKS = 200  # of each clip


def rough_delay_s(clips: Sequence[Watched]) -> float:
    """Return the delay at which the corners' steps are most nearly linear in the joints' steps."""
    tracks = [clip.tracks.thinned(_TRACKS) for clip in clips]
    pixel = np.vstack([part.pixel for part in tracks])
    steps_px = np.diff(pixel, axis=1).reshape(-1, 2)
    # What a joint does to a corner depends on where in the picture it is.
    place = (pixel[:, 1:] - pixel.mean(axis=(0, 1))).reshape(-1, 2) / clips[0].shape[1]
    place = np.column_stack([np.ones(len(place)), place])

    def misfit(late_s: float) -> float:
        times_s = [
            clip.time_s[part.frame].ravel() - late_s
            for clip, part in zip(clips, tracks, strict=True)
        ]
        position = np.vstack(
            [clip.motion_at(at)[0] for clip, at in zip(clips, times_s, strict=True)]
        )
        steps = np.diff(position.reshape(*pixel.shape[:2], -1), axis=1).reshape(len(place), -1)
        terms = (steps[:, :, None] * place[:, None]).reshape(len(place), -1)
        return float(np.abs(terms @ np.linalg.lstsq(terms, steps_px)[0] - steps_px).mean())

    return float(min(_DELAYS_S, key=misfit))
