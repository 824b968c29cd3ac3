"""Tell from a tracker's header which column is what of which thing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from truetwin.explore.lab.scene import ANGLES, POSITION, Scene

QUATERNION = "qw", "qx", "qy", "qz"
LENGTHS = {"m": 1.0, "cm": 0.01, "mm": 0.001}

_UNITS = {**{own: own for own in (*LENGTHS, "rad", "deg")}, "degrees": "deg", "radians": "rad"}
_PLACES = {"pos", "position", "translation", "location", "pose", "transform", "angle", "euler"}
_TURNS = {"q", "quat", "quaternion", "rot", "rotation", "orientation", "ori"}
_COMMANDS = {"cmd", "command", "ctrl", "target", "action"}
# What a tracker says of itself, or works out from the poses.
_DERIVED = re.compile(r"[vaw][xyz]|vel(ocity)?|acc(el(eration)?)?|omega|twist|angular|linear")
_STATUS = {"frame", "index", "id", "seq", "quality", "confidence", "error", "residual", "markers"}
_SEEN = {"valid", "visible", "tracked", "detected"}


@dataclass(frozen=True)
class Role:
    """`what` is "place", "quaternion", "command", "seen", "other" or "ignored".

    `word` is an axis, a joint, an actuator or the rest of the name. `thing` may be "".
    """

    what: str
    thing: str = ""
    word: str = ""
    unit: str = ""


def role_of(cell: str, scene: Scene) -> Role:
    """Read a name such as puck_x, "Puck X (mm)", puck/rot/w or fan.on."""
    words, unit = words_of(cell), ""
    if len(words) > 1 and words[-1] in _UNITS:
        *words, unit = *words[:-1], _UNITS[words[-1]]
    joints = {column: words_of(column.rpartition(".")[2]) for column in scene.joints}
    for actuator in scene.actuators:
        rest = _without(words, words_of(actuator))
        if rest is not None and set(rest) <= _COMMANDS and (rest or words not in joints.values()):
            return Role("command", word=actuator)
    found = [
        (name, r) for name in scene.things if (r := _without(words, words_of(name))) is not None
    ]
    thing, rest = min(found, key=lambda own: len(own[1]), default=("", words))
    bare = [own for own in rest if own not in _PLACES]
    for column, own in joints.items():
        owner, _, joint = column.rpartition(".")
        if (bare == own and thing in ("", owner)) or [w for w in words if w not in _PLACES] == own:
            return Role("place", owner, joint, unit)
    mover = thing or (next(iter(scene.free)) if len(scene.free) == 1 else "")
    axis = "".join(own for own in bare if own not in _TURNS)
    if any(map(_DERIVED.fullmatch, rest)) or (set(rest) & _STATUS) or not words:
        return Role("ignored")
    if set(rest) & _SEEN:
        return Role("seen", mover)
    if axis in QUATERNION or (set(bare) & _TURNS and f"q{axis}" in QUATERNION):
        return Role("quaternion", mover, f"q{axis[-1]}")
    if axis in (*POSITION, *ANGLES):
        return Role("place", mover, axis, unit)
    return Role("other", thing, "_".join(rest) or "value", unit)


def looks_like_a_pose(role: Role) -> bool:
    """Tell whether a column that fits no thing is named as a coordinate is."""
    last = role.word.rpartition("_")[2]
    return role.what == "other" and bool(re.fullmatch(r"[qr]?[xyz]|qw|q[0-4]|roll|pitch|yaw", last))


def words_of(text: str) -> list[str]:
    """Split a name at its marks, its capitals and its digits."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[a-zA-Z]{2})(?=\d)", " ", text).replace("°", " deg")
    return re.findall(r"[^\W_]+", spaced.casefold())


def _without(words: Sequence[str], name: Sequence[str]) -> list[str] | None:
    for k in range(len(words) - len(name) + 1):
        if name and list(words[k : k + len(name)]) == list(name):
            return [*words[:k], *words[k + len(name) :]]
    return None
