"""How a camera moved, in words that let a person put it back."""

import math
from dataclasses import dataclass

import numpy as np

from truetwin.errors import VideoError
from truetwin.vision.camera import WORLD_NAME, Camera, Rig

_SURE = 2.0  # times the root of the summed variances, which for three axes is about 3.5 sd of each
_SURE_ALONE = 3.0  # standard deviations
_LEAST_SHIFT_M = 0.002
_LEAST_TURN_RAD = math.radians(0.3)
_WORTH_SAYING = 0.25  # of the largest part of a shift or a turn
_LEAST_ZERO = {"rad": math.radians(1.0), "m": 0.002}
_LEAST_DELAY_MS = 40.0  # over a frame at 30 Hz
_LEAST_ZOOM = 0.03


@dataclass(frozen=True)
class CameraMove:
    """From one pose of a camera to a later one. What is within their uncertainty counts as 0."""

    camera: str
    shift_m: float
    turn_rad: float
    changed: bool
    message: str  # empty if it is where it was


def rig_changes(before: Rig, after: Rig) -> tuple[tuple[CameraMove, ...], tuple[str, ...]]:
    """Compare where each camera last stood, and say which zeros have changed."""
    if list(before.zeros) != list(after.zeros):
        raise VideoError(
            f"These are of different robots: one has the joints {', '.join(before.zeros)}."
        )
    pairs = [(joint, zero, after.zeros[joint]) for joint, zero in before.zeros.items()]
    zeros = tuple(
        f"{joint}: its zero went from {old.spell(old.value)} to {new.spell(new.value)}"
        for joint, old, new in pairs
        if old.determined and new.determined
        if abs(new.value - old.value)
        > max(_SURE_ALONE * math.hypot(old.sd, new.sd), _LEAST_ZERO[old.unit])
    )
    # A zero that only one of them has found turns all its cameras against the other's.
    alike = all(old.determined == new.determined for _, old, new in pairs)
    earlier, later = ({camera.name: camera for camera in rig.cameras} for rig in (before, after))
    moves = []
    for name in earlier | later:
        old, new = earlier.get(name), later.get(name)
        if old and new and old.determined and new.determined:
            moves.append(
                camera_move(*((old, new) if alike else map(_as_unsure_as_it_is, (old, new))))
            )
        else:
            side, lacking = ("later", new) if old and old.determined else ("earlier", old)
            cause = (
                f"is not determined in the {side} one" if lacking else f"is not in the {side} one"
            )
            moves.append(CameraMove(name, 0.0, 0.0, False, f"It cannot be compared: it {cause}."))
    return tuple(moves), zeros


def _as_unsure_as_it_is(camera: Camera) -> Camera:
    sd = math.hypot(*camera.position_sd_m or ()), camera.rotation_sd_rad
    return camera.model_copy(update={"relative_sd": sd})


def camera_move(before: Camera, after: Camera) -> CameraMove:
    """Compare two determined poses. Directions are as seen from behind the camera."""
    if before.parent != after.parent:
        message = (
            f"It was {_carrier(before)}, and is now {_carrier(after)}. The cameras may be swapped."
        )
        return CameraMove(after.name, 0.0, 0.0, True, message)
    shift_sd, turn_sd = np.linalg.norm(np.array([before.relative_sd, after.relative_sd]), axis=0)
    axes = after.rotation.as_matrix()
    if after.parent == WORLD_NAME and abs(axes[2, 0]) < 0.5:  # Upright, so up is the room's.
        right = axes[:, 0] * [1, 1, 0] / np.linalg.norm(axes[:2, 0])
        axes = np.column_stack([right, [0, 0, 1], np.cross(right, [0, 0, 1])])
    back_m = (np.array(before.position_m) - np.array(after.position_m)) @ axes
    back_rad = (after.rotation.inv() * before.rotation).as_rotvec()
    shift_m, turn_rad = float(np.linalg.norm(back_m)), float(np.linalg.norm(back_rad))
    shift_m *= shift_m > max(_SURE * shift_sd, _LEAST_SHIFT_M)
    turn_rad *= turn_rad > max(_SURE * turn_sd, _LEAST_TURN_RAD)

    sizes, steps = [], []
    if shift_m:
        sizes.append(f"moved {1000 * shift_m:.0f} mm")
        ways = ("to the left", "to the right"), ("down", "up"), ("forward", "back")
        steps += [
            f"move it {1000 * abs(part):.0f} mm {way[int(part > 0)]}"
            for part, way in zip(back_m, ways, strict=True)
            if abs(part) > _WORTH_SAYING * np.abs(back_m).max()
        ]
    if turn_rad:
        sizes.append(f"turned {math.degrees(turn_rad):.1f}°")
        turns = (
            ("tilt it {} down", "tilt it {} up"),
            ("pan it {} to the right", "pan it {} to the left"),
        )
        steps += [
            way[int(part > 0)].format(f"{math.degrees(abs(part)):.1f}°")
            for part, way in zip(
                back_rad,
                (*turns, ("roll it {} clockwise", "roll it {} anticlockwise")),
                strict=True,
            )
            if abs(part) > _WORTH_SAYING * np.abs(back_rad).max()
        ]
    sentences = [
        f"It {' and '.join(sizes)}. To put it back, seen from behind it: {', '.join(steps)}."
    ] * bool(steps)
    message = " ".join([*sentences, *_zoom(before, after), *_delay(before, after)])
    return CameraMove(after.name, shift_m, turn_rad, bool(message), message)


def _zoom(before: Camera, after: Camera) -> list[str]:
    focal_px = np.array([before.focal_px, after.focal_px])[:, 0]
    widths = np.array([before.size_px, after.size_px])[:, 0] / focal_px
    variance = ((np.array([before.focal_sd_px, after.focal_sd_px]) / focal_px) ** 2).sum()
    if abs(math.log(widths[1] / widths[0])) < max(_LEAST_ZOOM, _SURE_ALONE * math.sqrt(variance)):
        return []
    old, new = (math.degrees(2 * math.atan(width / 2)) for width in widths)
    return [f"Its view is {new:.0f}° wide, and was {old:.0f}°: check its zoom and its resolution."]


def _delay(before: Camera, after: Camera) -> list[str]:
    old_ms, new_ms = 1000 * np.array([before.late_s, after.late_s])
    is_changed = abs(new_ms - old_ms) > _LEAST_DELAY_MS
    return [f"Its frames are {new_ms:.0f} ms late, and were {old_ms:.0f} ms."] if is_changed else []


def _carrier(camera: Camera) -> str:
    return "fixed" if camera.parent == WORLD_NAME else f"on the link {camera.parent}"
