"""What is graded: a controller or an arm's policy, apart from any world."""

import os
from functools import partial
from pathlib import Path

from truetwin.control import PD, PID, Adaptive, ComputedTorque
from truetwin.core import user_code
from truetwin.errors import GradeError
from truetwin.tasks.policies.policy import Description, Policy, load_policy
from truetwin.worlds.grading.agent import Candidate, InProcess
from truetwin.worlds.grading.options import GradeOptions
from truetwin.worlds.grading.worker import Worker

CONTROLLERS = {"pd": PD, "pid": PID, "computed-torque": ComputedTorque, "adaptive": Adaptive}


def open_controller(options: GradeOptions) -> Candidate:
    """Open `--controller`: a built-in one's name, a file with a `Controller` class, or a class."""
    controller = options.controller
    if callable(controller):
        name = getattr(controller, "__name__", "controller")
        if options.cluster is not None:
            raise GradeError(
                f"The class {name} runs in this process. For a cluster, pass its file."
            )
        return Candidate(name, partial(InProcess, controller), local=True)
    if not isinstance(controller, str | os.PathLike):
        raise GradeError(
            "Pass the controller's class, not an instance: each episode gets a new one."
        )
    name = os.fspath(controller)
    if name in CONTROLLERS:
        return Candidate(name, partial(Worker, name, CONTROLLERS[name], options.timeout))
    path = Path(name).absolute()
    if not path.is_file():
        raise GradeError(
            f"The controller {name} is not a file, nor one of {', '.join(CONTROLLERS)}."
        )
    code = user_code.read(path, GradeError)
    return Candidate(name, partial(Worker, str(path), code, options.timeout))


def open_arm_policy(options: GradeOptions) -> tuple[Candidate, Description]:
    """Open `--policy`. The description says what it sees and does, for a world to check."""
    if options.policy is None:
        raise GradeError(f"{options.world} needs --policy: the folder that `imitate arm` wrote.")
    policy = load_policy(options.policy)
    new_agent = partial(InProcess, partial(_restarted, policy))
    return Candidate(os.fspath(options.policy), new_agent), policy.description


def _restarted(policy: Policy, _spec: object) -> Policy:
    policy.reset()
    return policy
