"""Load a user's own mechanisms."""

import os
from collections.abc import Sequence
from pathlib import Path

import cloudpickle
import numpy as np

from truetwin.core import user_code
from truetwin.core.symbolic import Graph, Symbol, needed_by
from truetwin.errors import TwinError
from truetwin.twin.engines.drive import Chain, Drive, Switched
from truetwin.twin.mechanism import AnyMechanism, Arm, ArmMechanism, Joint
from truetwin.twin.mechanisms import declared_in, library

MechanismFiles = Sequence[str | os.PathLike[str]]

_HINT = "Use arithmetic and the functions of truetwin.mechanism, not those of math or NumPy."


def load_mechanisms(files: MechanismFiles) -> list[AnyMechanism]:
    """Run each file, and return the mechanisms that it declares, checked."""
    found: dict[str, AnyMechanism] = {}
    for file in map(Path, [files] if isinstance(files, str | os.PathLike) else files):
        text = user_code.read(file, TwinError)
        try:
            module = user_code.run(text, file)
            cloudpickle.register_pickle_by_value(module)  # Workers cannot import it.
            mechanisms = _without_shared_bases(declared_in(module))
            for mechanism in mechanisms:
                _check(mechanism, taken={*library(), *found})
                found[mechanism.name] = mechanism
        except (Exception, SystemExit) as error:
            hint = f" {_HINT}" if "Symbol" in str(error) else ""
            raise TwinError(f"{user_code.describe(file, error).rstrip('.')}.{hint}") from error
        if not mechanisms:
            raise TwinError(f"{file} declares no subclass of truetwin.mechanism.Mechanism.")
    return list(found.values())


def _without_shared_bases(declared: list[AnyMechanism]) -> list[AnyMechanism]:
    """Leave out a class that has no name of its own, and only serves others as their base."""
    bases = {base for mechanism in declared for base in mechanism.__mro__[1:]}
    return [own for own in declared if "name" in vars(own) or own not in bases]


def _check(mechanism: AnyMechanism, taken: set[str]) -> None:
    """Trace it once, so that its faults show before a fit and not in the middle of one."""
    name = getattr(mechanism, "name", None)
    if not isinstance(name, str) or not name.isidentifier() or name in taken:
        raise TwinError(f'{mechanism.__name__} needs a `name` of its own, such as "my_effect".')
    if not mechanism.parameters():
        raise TwinError(f"{name} declares no parameter.")
    mechanism.native, mechanism.standard, mechanism.searched = False, False, True

    graph = Graph()
    keys = [*mechanism.parameters(), *mechanism.memory]
    instance = mechanism(**dict(zip(keys, graph.inputs("parameter", len(keys)), strict=True)))
    x = graph.inputs("state", 6)
    if isinstance(instance, ArmMechanism):
        joints = [Joint(0.005, *x) for _ in range(3)]
        row = np.array(x[:3])
        arm, chain = (
            Arm(joints, joints[-1], row, np.array([row] * 6), row),
            Chain([Switched(instance)]),
        )
        results = [
            *chain.run("torque", row, arm),
            *chain.run("load", row, arm),
            chain.run("payload", x[0], arm),
        ]
    else:
        drive = Drive([Switched(instance)], 0.005)
        drive.start(*x[:3])
        drive.joint.velocity = x[3]
        drive.aim(x[4])
        results = [
            drive.joint.target,
            drive.run("friction", x[5], drive.joint),
            drive.run("torque", x[5], drive.joint),
            drive.run("own_load", x[5], drive.joint),
        ]
        results += [drive.read(), *drive.stops(*x[:2]), drive.delay_s, drive.damping]
        results += [drive.armature, drive.link_mass, drive.zero]
    if not all(isinstance(result, Symbol | int | float) for result in results):
        raise TwinError(f"Each slot of {name} must return a number.")
    if stray := set(vars(instance)) - set(keys):
        raise TwinError(f"{name} sets self.{min(stray)}, so list it in `memory`.")
    if not any(node.op == "parameter" for node in needed_by(results)):
        raise TwinError(f"{name} has no effect: no slot, such as `torque`, uses its parameters.")
