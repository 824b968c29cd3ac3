"""Take up an earlier twin, so that a fit need not begin anew."""

from collections.abc import Collection, Sequence

import numpy as np

from truetwin.core import storage
from truetwin.logs.recording import Episode
from truetwin.twin.effect import Effect
from truetwin.twin.firmware import firmware_of
from truetwin.twin.fitting.estimate import Estimate
from truetwin.twin.fitting.known_servos import priors_around
from truetwin.twin.fitting.prepared import PreparedEpisodes
from truetwin.twin.fitting.problem import Values
from truetwin.twin.tuning import OWN
from truetwin.twin.twin import Twin


def fingerprint(episode: Episode) -> str:
    """Identify an episode by when its joints rose and fell, whatever its name and its units."""
    return storage.digest((np.diff(episode.position, axis=0) > 0).tobytes())[:16]


def estimate_of(twin: Twin, settled: Collection[str]) -> Estimate:
    """Return what the logs gave a twin, but for the `settled` mechanisms."""

    def values(effects: Sequence[Effect]) -> Values:
        kept = (
            e for e in effects if (e.is_measured or e.name == "link_mass") and e.name not in settled
        )
        return {effect.site(twin.robot): dict(effect.values) for effect in kept}

    full = values(twin.effects)
    native = values(twin.native_effects or [e for e in twin.effects if e.mechanism.native])
    gains = {
        e.site(twin.robot): e.held_out_gain for e in twin.effects if e.held_out_gain is not None
    }
    return Estimate(full, native, {site: gain for site, gain in gains.items() if site in full})


def keep_firmware(bench: PreparedEpisodes, twin: Twin) -> None:
    """Hold the bench's joints to the firmware where the twin's are."""
    if firmware := firmware_of(twin.robot):
        bench.expect(priors_around(bench, firmware, estimate_of(twin, ()).full))


def take_over(bench: PreparedEpisodes, twin: Twin, episodes: Sequence[Episode]) -> None:
    """Give a bench of these episodes the twin's firmware and its groups of settings."""
    keep_firmware(bench, twin)
    by_name = {name: group.tuning for group in twin.groups for name in group.episodes}
    names = {own.fingerprint: own.name for own in twin.fitted_episodes}
    bench.tune([by_name.get(names.get(fingerprint(e), ""), OWN) for e in episodes])
