"""How a compiled model's bodies and joints hang together."""

import mujoco
import numpy as np
from numpy.typing import ArrayLike

_ONE_AXIS = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))


def ancestry(model: mujoco.MjModel, body: int) -> list[int]:
    """Return a body and all that carry it, without the world."""
    return [] if body == 0 else [body, *ancestry(model, model.body_parentid[body])]


def subtree(model: mujoco.MjModel, root: int) -> list[int]:
    """Return a body other than the world, and all that it carries."""
    return [body for body in range(root, model.nbody) if root in ancestry(model, body)]


def is_slide(model: mujoco.MjModel, joint: int) -> bool:
    """Tell whether a joint slides."""
    return bool(int(model.jnt_type[joint]) == mujoco.mjtJoint.mjJNT_SLIDE)


def have_one_axis(model: mujoco.MjModel, joints: ArrayLike) -> bool:
    """Tell whether all of these joints are hinges or slides."""
    return bool(np.isin(model.jnt_type[joints], _ONE_AXIS).all())


def joints_of_tendon(model: mujoco.MjModel, tendon: int) -> list[int]:
    """Return the joints that a fixed tendon sums."""
    wraps = range(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])
    return [model.wrap_objid[w] for w in wraps if model.wrap_type[w] == mujoco.mjtWrap.mjWRAP_JOINT]
