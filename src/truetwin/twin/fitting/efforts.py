"""Weigh the arm by its measured torques.

Positions are the same if all masses, gains and friction are doubled. Efforts are not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.recording import Episode
from truetwin.twin.effect import to_effects
from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.fitting.pieces import Piece
from truetwin.twin.fitting.prepared import PreparedEpisodes
from truetwin.twin.fitting.problem import Values
from truetwin.twin.fitting.surroundings import surroundings
from truetwin.twin.mechanisms import library
from truetwin.twin.twin import Twin
from truetwin.twin.units import scaled

_LINK_MASS = library()["link_mass"]

_PLAUSIBLE = (0.55, 1.45)  # Beyond that, they are more likely currents or percentages.
_EXPLAINED = 0.85  # of the efforts' square
_FEWEST_FRAMES = 100
_FRAME_GAPS = 2.0  # how far a frame may be from an effort, in periods
# What else follows the masses: at the tool, and in a controller of the whole arm.
_OF_THE_ARM = ("kg", "N/m", "N s/m", "N m/rad", "N m s/rad")
_UNUSED = (
    "The logs' efforts are not used: they do not match the torques that the model's links need,"
    " in N m. They may be currents, or the arm may be pushing on something."
)
_USED = (
    "By the logs' efforts, the arm has {:.0%} of the model's mass. The twin's masses, gains and"
    " friction are on that scale; those of an export are on the model's."
)


@dataclass(frozen=True)
class Weighing:
    """The measured torques over those that a twin's masses need."""

    ratio: float
    explained: float

    @property
    def is_sound(self) -> bool:
        """Whether the efforts are torques, and mostly those of the links."""
        return _PLAUSIBLE[0] < self.ratio < _PLAUSIBLE[1] and self.explained > _EXPLAINED


def with_efforts(
    twin: Twin, bench: PreparedEpisodes, episodes: Sequence[Episode]
) -> tuple[Twin, list[str]]:
    """Put a twin on the scale of any efforts that the bench's episodes have, and say so."""
    values = {effect.site(twin.robot): dict(effect.values) for effect in twin.effects}
    if not (weighing := _weigh(bench, episodes, values)):
        return twin, []
    if not weighing.is_sound:
        return twin, [_UNUSED]
    changed = _reweighed(values, bench.joints, weighing.ratio)
    masses = {site: own for site, own in changed.items() if site.mechanism is _LINK_MASS}
    effects = [
        # An assumed limit is the model's, whatever the arm weighs.
        e
        if e.assumed and e.name == "torque_limit"
        else replace(e, values=changed[e.site(twin.robot)])
        for e in twin.effects
        if e.mechanism is not _LINK_MASS
    ]
    effects += [replace(e, assumed=True) for e in to_effects(masses, twin.robot)]
    share = 1 + np.median([own["change"] for own in masses.values()])
    return replace(twin, effects=tuple(effects)), [_USED.format(share)]


def _weigh(bench: PreparedEpisodes, episodes: Sequence[Episode], values: Values) -> Weighing | None:
    """Compare any efforts of the bench's episodes with the torques of its rigid bodies."""
    pieces = [p for p in bench.clear_pieces(values) if episodes[p.episode].efforts]
    if not (pieces and bench.robot.has_geometry):
        return None
    masses = {site: own for site, own in values.items() if not site.mechanism.is_local()}
    inertia, load, coupling = np.vstack(surroundings(bench.robot, pieces, masses)).T[:3]
    measured = np.vstack([_at_frames(episodes[piece.episode], piece) for piece in pieces]).T
    velocity, acceleration = (
        np.vstack([getattr(piece, name) for piece in pieces]).T
        for name in ("velocity", "acceleration")
    )
    pairs = []
    for k in np.flatnonzero(bench.robot.arm_joints):
        kept = np.isfinite(measured[k])
        needed = inertia[k] * acceleration[k] - load[k] - coupling[k]
        # A sensor at the motor also feels friction and the rotor, and one at the link does not.
        own = np.column_stack([np.tanh(velocity[k] / 0.02), velocity[k], acceleration[k]])[kept]
        both = np.column_stack([needed, measured[k]])[kept]
        pairs += [both - own @ np.linalg.lstsq(own, both)[0]] if len(own) > _FEWEST_FRAMES else []
    if not pairs:
        return None
    (needed_sq, shared), (_, measured_sq) = np.vstack(pairs).T @ np.vstack(pairs) + 1e-30
    return Weighing(float(shared / needed_sq), float(shared**2 / (needed_sq * measured_sq)))


def _at_frames(episode: Episode, piece: Piece) -> Floats:
    """Return the nearest efforts to a piece's scored frames, and otherwise NaN."""
    assert episode.efforts
    known_s, wanted_s = episode.efforts.time_s, piece.time_s + episode.time_s[0]
    nearest = np.interp(wanted_s, known_s, np.arange(len(known_s))).round().astype(int)
    fresh = np.abs(known_s[nearest] - wanted_s) < _FRAME_GAPS * piece.period_s
    return np.where(fresh[:, None] & piece.scored, episode.efforts.values[nearest], np.nan)


def _reweighed(values: Values, joints: Sequence[int], ratio: float) -> Values:
    """Multiply all masses and torques, which leaves the motion as it is."""
    changed: Values = {Site(_LINK_MASS, joint): {"change": ratio - 1} for joint in joints}
    for site, own in values.items():
        if site.mechanism is _LINK_MASS:
            changed[site] = {"change": (1 + own["change"]) * ratio - 1}
        elif site.mechanism.name == "gravity_compensation":
            changed[site] = {"share": own["share"] * ratio}
        elif site.joint is None:
            units = {key: p.unit for key, p in site.mechanism.parameters().items()}
            changed[site] = {
                k: x * (ratio if units[k] in _OF_THE_ARM else 1) for k, x in own.items()
            }
        else:
            changed[site] = scaled(site.mechanism, own, ratio)
    return changed
