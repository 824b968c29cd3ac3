"""What the gripper is told during a plan, and where that is expected to take its fingers."""

from collections.abc import Sequence

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.poses import ease, inverse
from truetwin.tasks.planning.layouts import PlacedLayout
from truetwin.tasks.planning.script import Script
from truetwin.tasks.planning.shaping import (
    Anchors,
    closing_shares,
    opening_shares,
    straight_samples,
)
from truetwin.tasks.scene.projection import Projector

_EARLY_S = 0.2  # The fingers are open this long before the straight way in.
_BLEND_S = 0.3  # from the recorded command to that opening


def finger_commands(script: Script, anchors: Sequence[Anchors], period_s: float) -> Floats:
    """Return openings: as recorded away from objects, and near them as their size calls for."""
    sent = script.sent_opening.copy()

    def keep_open(samples: Ints, opening: float) -> None:
        beyond_s = (np.arange(len(samples)) - straight_samples(len(samples), period_s)) * period_s
        sent[samples] += (opening - sent[samples]) * (1 - ease((beyond_s - _EARLY_S) / _BLEND_S))

    for step, anchor in zip(script.steps, anchors, strict=True):
        keep_open(np.arange(step.events.retract, step.events.end + 1), anchor.open_after)
        keep_open(np.arange(step.events.close, step.events.approach - 1, -1), anchor.open_before)
    for step, anchor in zip(script.steps, anchors, strict=True):
        at, squeezed = step.events, step.grasp.squeezed
        closed = closing_shares(at.lift - at.close)
        opened = opening_shares(at.retract - at.release)[0]
        sent[at.close : at.lift] = anchor.open_before + closed * (squeezed - anchor.open_before)
        sent[at.lift : at.release] = squeezed
        sent[at.release : at.retract] = squeezed + opened * (anchor.open_after - squeezed)
    return sent


def finger_positions(
    script: Script,
    sent: Floats,
    tool: Floats,
    setting: PlacedLayout,
    gripper: Gripper,
    projectors: Sequence[Projector],
) -> Floats:
    """Return (samples, gripper's joints): the commands, stopped where they meet the object."""
    positions = gripper.position(np.clip(sent, 0, 1))
    opens = np.sign(gripper.fingers.open - gripper.fingers.closed)
    for step, pick in zip(script.steps, setting.picks, strict=True):
        at, grasp = step.events, step.grasp
        if not step.move.held_width_m:
            continue
        # The fingers meet the object from afar while the tool still stands aside.
        for sample in range(at.close, at.lift):
            aside_m = (inverse(tool[at.lift]) @ tool[sample])[0, 3]
            least = gripper.opening_for(float(gripper.gap_m(grasp.contact)) - min(aside_m, 0))
            positions[sample] = gripper.position(np.clip(sent[sample], least, 1))
        touching = projectors[step.item].close(inverse(tool[at.lift]) @ pick, grasp.clear)
        square = gripper.position(grasp.contact)
        for samples, contact in (
            (slice(at.close, at.lift), square if touching is None else touching),
            (slice(at.lift, at.retract + (at.release == at.retract)), square),
        ):
            positions[samples] = opens * np.maximum(opens * positions[samples], opens * contact)
    return positions
