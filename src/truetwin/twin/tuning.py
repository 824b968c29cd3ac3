"""Servo settings that differ between recordings."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.inference.loss import robust_loss
from truetwin.twin.engines.kernel.layout import Settings, Site
from truetwin.twin.engines.timeline import STEP_S
from truetwin.twin.mechanisms import library
from truetwin.twin.mechanisms.acceleration_limit import LEAD_STEPS

_CLEARLY = 0.2  # of the loss

NO_PROFILE = 1e4
"""An acceleration, in rad/s², that stands for none: any step is taken within a few milliseconds."""


@dataclass(frozen=True)
class Tuning:
    """How the settings of all servos differ from the twin's own."""

    gain_factor: float = 1.0
    extra_delay_s: float = 0.0
    acceleration_rad_s2: float | None = None  # in place of the twin's

    def __str__(self) -> str:
        words = []
        if (acceleration := self.acceleration_rad_s2) is not None:
            limit = f"an acceleration of {acceleration:.3g} rad/s²"
            words.append("no limit on acceleration" if acceleration >= NO_PROFILE else limit)
        if self.gain_factor != 1:
            words.append(f"{self.gain_factor:.3g} times the gain")
        if self.extra_delay_s:
            more = "more" if self.extra_delay_s > 0 else "less"
            words.append(f"{1000 * abs(self.extra_delay_s):.0f} ms {more} delay")
        return ", ".join(words) or "the twin's own settings"


OWN = Tuning()


@dataclass(frozen=True)
class SettingsGroup:
    """Episodes that were recorded with the same settings."""

    tuning: Tuning
    episodes: tuple[str, ...]


def tuned(settings: Settings, *tunings: Tuning) -> Settings:
    """Apply one tuning to any candidates, or several to one candidate."""
    if set(tunings) == {OWN} and len(tunings) == 1:
        return settings
    columns = np.array([astuple(tuning) for tuning in tunings], dtype=float).T
    factor, extra_s, acceleration = columns if len(tunings) > 1 else columns[:, 0]
    servo, delay, profile = (library()[n] for n in ("servo", "delay", "acceleration_limit"))
    changed = dict(settings)
    for joint in [site.joint for site in settings if site.mechanism is servo]:
        changed[Site(servo, joint)] = {"gain": settings[Site(servo, joint)]["gain"] * factor}
        own = settings.get(Site(profile, joint), {"acceleration": NO_PROFILE})["acceleration"]
        limit = np.where(np.isnan(acceleration), own, acceleration)
        if (limit < NO_PROFILE).any():
            changed[Site(profile, joint)] = {"acceleration": limit}
        else:
            changed.pop(Site(profile, joint), None)
        # The fitted delay makes up for the profile's lead, so that part comes and goes with it.
        gained = (limit < NO_PROFILE) * 1.0 - (Site(profile, joint) in settings)
        if (later_s := extra_s + gained * LEAD_STEPS * STEP_S).any():
            own = settings.get(Site(delay, joint), {"time": 0.0})["time"]
            changed[Site(delay, joint)] = {"time": np.maximum(own + later_s, 0.0)}
    return changed


def tuned_values(values: Settings, tuning: Tuning) -> dict[Site, dict[str, float]]:
    """Apply a tuning to one candidate."""
    changed = tuned(values, tuning)
    return {site: {key: float(x) for key, x in own.items()} for site, own in changed.items()}


def likeliest(readings: Floats, measured: Floats, usual_error: Floats) -> int:
    """Choose in (frames, joints, tunings). The first must be beaten clearly. NaN is skipped."""
    errors = np.nan_to_num(readings - measured[..., None]) / (3 * usual_error[..., None])
    # The frames in which the tunings agree would drown out those that tell. Where a joint came to
    # rest is chance, so it must be moving too.
    own, frames = readings[..., 0], np.arange(len(readings))
    moved = own[np.minimum(frames + 2, len(own) - 1)] - own[np.maximum(frames - 2, 0)]
    telling = np.ptp(readings, axis=-1) * (np.abs(moved) > 2 * usual_error)
    losses = np.einsum("fjg,fj->g", robust_loss(errors), telling * (telling > usual_error))
    losses[0] *= 1 - _CLEARLY
    return int(losses.argmin())


def groups_of(tunings: Sequence[Tuning], names: Sequence[str]) -> tuple[SettingsGroup, ...]:
    """Collect the episodes by their tunings, the twin's own first. One group alone is none."""
    members: dict[Tuning, dict[str, None]] = {OWN: {}}
    for tuning, name in zip(tunings, names, strict=True):
        members.setdefault(tuning, {})[name] = None
    groups = tuple(SettingsGroup(tuning, tuple(own)) for tuning, own in members.items())
    return groups if len(groups) > 1 else ()
