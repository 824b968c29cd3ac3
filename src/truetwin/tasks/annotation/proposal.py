"""Read each demonstration alone: what it held, and where its fingertips picked and placed it."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.poses import inverse, tilt_of, upright, wrapped, yaw_of
from truetwin.tasks.annotation.holds import (
    SHORTEST_PHASE,
    Hold,
    Seen,
    empty_gap_m,
    find_holds,
    propose_events,
)
from truetwin.tasks.scene.acceptance import Events
from truetwin.tasks.task import Demonstration, Move, Object, PhaseFrames, Spot

_LENGTH_M = 0.03  # of the assumed box, unless it is wider
_ASPECT = 1.25  # its height, in widths
_TALLEST_M = 0.04  # and the most that its height may be
_FINGERTIP_SHARE = 0.3  # of its height
_SAME_PLACE_M = 0.03  # A grasp this near an earlier release takes the same object.
_LEAST_CARRY_M = 0.015  # A hold that moves less carries nothing.
_STEEPEST_DEG = 60.0  # of a grasp from the vertical, since plans come from above
_MOST_TURNED_OVER_DEG = 35.0  # during a carry, since plans set an object upright


@dataclass(frozen=True, eq=False)
class _Transport:
    """One hold, with the object that it seems to be of."""

    hold: Hold
    events: Events
    item: int
    width_m: float


def annotate_all(everything: Sequence[Seen]) -> tuple[dict[str, Object], list[Demonstration]]:
    """Return the objects, and each episode's moves. A doubtful episode is flagged, not used."""
    empty_m = empty_gap_m(everything)
    found = [_carries(seen, empty_m) for seen in everything]
    patterns = [tuple(carry.item for carry in carries) for carries, _, _ in found]
    sound = [
        items for items, (_, flags, _) in zip(patterns, found, strict=True) if items and not flags
    ]
    usual = Counter(sound or filter(None, patterns)).most_common(1) or [((0,), 0)]

    count = max((item + 1 for pattern in patterns for item in pattern), default=1)
    names = ["object", *(f"object_{k + 1}" for k in range(1, count))]
    objects = {}
    for item, name in enumerate(names):
        widths_m = [c.width_m for carries, _, _ in found for c in carries if c.item == item]
        objects[name] = assumed_box(np.quantile(widths_m or [_LENGTH_M], 0.5, method="lower"))

    demonstrations = []
    for seen, pattern, (carries, flags, notes) in zip(everything, patterns, found, strict=True):
        moves = _moves(seen, carries, objects)
        if pattern and pattern != usual[0][0]:
            flags.append(f"Its {len(pattern)} holds differ from the {len(usual[0][0])} of most.")
        flags += [flag for move in moves for flag in _odd_width(move, objects[move.object])]
        demonstrations.append(
            Demonstration(
                episode=seen.episode.name,
                use=not flags,
                flags=tuple(dict.fromkeys(flags)),
                notes=tuple(notes),
                sha256=seen.digest,
                table_height_m=min((move.pick.support_height_m for move in moves), default=None),
                moves=tuple(moves),
            )
        )
    return objects, demonstrations


def _carries(seen: Seen, empty_m: float) -> tuple[list[_Transport], list[str], list[str]]:
    """Return an episode's whole holds, its flags and its notes."""
    gripper, numbers, flags, notes, holds = seen.gripper, seen.episode.frame_numbers, [], [], []
    for hold in find_holds(seen):
        at, carried = f"frame {numbers[hold.first]}", seen.tool[hold.first : hold.last + 1, :3, 3]
        whole = hold.closed_on_it and hold.released
        if gripper.gap_m(hold.opening) <= empty_m:
            notes += [f"The gripper closes on nothing at {at}."] * whole
        elif np.linalg.norm(carried - carried[0], axis=1).max() < _LEAST_CARRY_M:
            notes += [f"The gripper stalls at {at}, but carries nothing anywhere."] * whole
        elif whole:
            holds.append(hold)
        elif hold.closed_on_it and not (holds and _stays_shut(seen, hold)):
            flags.append(f"What is grasped at {at} is never released.")
        elif hold.released and hold.first == 0 and not _stays_shut(seen, hold):
            flags.append("It begins with something in the gripper.")
    if not holds:
        stall = (
            "No hold was found: the gripper never closes, stops short of its command, and opens."
        )
        return [], flags or [stall], notes

    carries: list[_Transport] = []
    lying: dict[int, Floats] = {}
    for hold, events in zip(holds[:20], propose_events(seen, holds[:20]), strict=True):
        short = [n for n, (a, b) in events.phases().items() if b - a < SHORTEST_PHASE]
        if short:
            flags.append(f"The {short[0]} of the hold at frame {numbers[hold.first]} is too short.")
            continue
        grasp, release = seen.tool[events.lift], seen.tool[hold.last]
        if (tilt := math.degrees(tilt_of(grasp))) > _STEEPEST_DEG:
            flags.append(f"The grasp is {tilt:.0f}° from the vertical; plans come from above.")
        elif (tilt := math.degrees(tilt_of(release @ inverse(grasp)))) > _MOST_TURNED_OVER_DEG:
            flags.append(f"The object is released tilted by {tilt:.0f}°; plans set it upright.")
        near = [k for k, at in lying.items() if np.linalg.norm(at - grasp[:3, 3]) < _SAME_PLACE_M]
        item = near[-1] if near else len(lying)
        lying[item] = release[:3, 3]
        carries.append(_Transport(hold, events, item, float(gripper.gap_m(hold.opening))))
    return carries, flags, notes


def _stays_shut(seen: Seen, hold: Hold) -> bool:
    """Tell a gripper that waits nearly closed, held by its friction, from one that squeezes."""
    held = slice(hold.first, hold.last + 1)
    return bool(np.median(seen.opening[held] - seen.sent_opening[held]) < 0.02)


def assumed_box(width_m: float) -> Object:
    """Only the width is seen. Low is safe: the box does not topple, and the palm clears it."""
    width_m = max(float(width_m), 0.002)
    return Object(
        width_m=round(width_m, 4),
        length_m=round(max(width_m, _LENGTH_M), 4),
        height_m=round(min(_ASPECT * width_m, _TALLEST_M), 4),
    )


def _moves(seen: Seen, carries: Sequence[_Transport], objects: dict[str, Object]) -> list[Move]:
    moves: list[Move] = []
    for carry in carries:
        name, hold, events = list(objects)[carry.item], carry.hold, carry.events
        fingertip_m = round(_FINGERTIP_SHARE * (objects[name].height_m or 0), 4)
        lying = {move.object: move.place for move in moves}
        yaw = yaw_of(seen.tool[events.lift])
        if name in lying and abs(wrapped(yaw - math.radians(lying[name].yaw_deg))) > math.pi / 2:
            yaw += math.pi  # The same object, taken the other way round.
        turn = yaw_of(seen.tool[hold.last] @ inverse(seen.tool[events.lift]) @ upright(0, yaw))
        pick = _spot(seen, hold, slice(hold.first, events.lift + 1), yaw, fingertip_m)
        place = _spot(seen, hold, slice(events.release, hold.last + 1), turn, fingertip_m)
        below = [
            other
            for other, spot in lying.items()
            if other != name
            and math.dist(spot.xy_m, place.xy_m) < _SAME_PLACE_M
            and place.support_height_m > spot.support_height_m + fingertip_m
        ]
        numbers = seen.episode.frame_numbers
        moves.append(
            Move(
                object=name,
                frames=PhaseFrames(**{key: int(numbers[k]) for key, k in asdict(events).items()}),
                held_width_m=round(carry.width_m, 4),
                fingertip_height_m=fingertip_m,
                pick=pick,
                place=place,
                onto=below[-1] if below else None,
            )
        )
    return moves


def _spot(seen: Seen, hold: Hold, frames: slice, yaw: float, fingertip_m: float) -> Spot:
    poses = seen.tool[frames]
    x, y, _ = seen.gripper.grasp_point_m(poses[-1], hold.opening).round(4).tolist()
    support_m = round(seen.gripper.lowest_m(poses, hold.opening) - fingertip_m, 4)
    return Spot(
        xy_m=(x, y), yaw_deg=round(math.degrees(wrapped(yaw)), 1), support_height_m=support_m
    )


def _odd_width(move: Move, item: Object) -> list[str]:
    seen_mm, usual_mm = 1000 * move.held_width_m, 1000 * (item.width_m or 0)
    if abs(seen_mm - usual_mm) <= 3 + 0.25 * usual_mm:
        return []
    return [f"What it holds is {seen_mm:.0f} mm wide, and {move.object} is {usual_mm:.0f} mm."]
