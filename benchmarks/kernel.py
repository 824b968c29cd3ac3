"""The kernel's speed and exactness, the fit's scaling, and the command's start."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace

import numpy as np

import truetwin
from benchmarks.common import SHARED, cpu_seconds, fit_so101, row
from benchmarks.replay_unit import one_replay
from truetwin.core.workers.threads import Threads
from truetwin.robots.builtin import builtin
from truetwin.robots.selection import driving
from truetwin.twin.effect import Effect, to_settings
from truetwin.twin.engines.simulator import KernelSimulator
from truetwin.twin.engines.timeline import STEP_S, Timeline
from truetwin.twin.mechanisms import library
from truetwin.twin.twin import Twin
from truetwin.worlds.standin import StandInArm, varied_motions

CANDIDATES = 64
SMOOTH = {
    "servo": {"gain": 15.0},
    "damping": {"coefficient": 0.8},
    "armature": {"inertia": 0.02},
    "delay": {"time": 0.0234},
}
FRICTION = {
    "dry_friction": {"threshold": 0.12},
    "load_friction": {"motor_share": 0.2, "load_share": 0.15},
    "stribeck_friction": {"excess": 0.3, "speed": 0.1},
}


def twin_of(robot, mechanisms) -> Twin:
    effects = [Effect(library()[n], j, v) for j in robot.joint_names for n, v in mechanisms.items()]
    return Twin(robot, tuple(effects), np.tile([-np.inf, np.inf], (len(robot.joint_names), 1)))


def wall_seconds(job) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def speed(episodes) -> None:
    twin = twin_of(builtin("so101"), SMOOTH | FRICTION)
    with tempfile.TemporaryDirectory() as os.environ["TRUETWIN_CACHE"]:
        compile_s = wall_seconds(lambda: KernelSimulator(twin.robot, twin.limits, STEP_S))
    del os.environ["TRUETWIN_CACHE"]
    row("Compiling the SO-101's kernel, s", f"{compile_s:.1f}", "<= 60", compile_s <= 60)

    simulator, rng = (
        KernelSimulator(twin.robot, twin.robot.limits, STEP_S),
        np.random.default_rng(0),
    )
    settings = {
        site: {key: value * rng.uniform(0.7, 1.3, CANDIDATES) for key, value in values.items()}
        for site, values in to_settings(twin.effects, twin.robot).items()
    }
    candidates = simulator.kernel.pack(settings)
    runs = [simulator.prepare(Timeline.of(episode)) for episode in episodes]

    def roll_out(workers):
        with Threads(workers) as threads:
            threads.map(lambda run: simulator.kernel.rollout(candidates, run).shape, runs)

    def in_two_processes():
        """What the machine allows: two virtual cores may share one physical one."""
        if (child := os.fork()) == 0:
            roll_out(1)
            os._exit(0)
        roll_out(1)
        os.waitpid(child, 0)

    rounds = []
    for _ in range(7):
        peer_s, steps = one_replay(episodes)
        jobs = (lambda: roll_out(1), lambda: roll_out(2), in_two_processes)
        rounds.append((peer_s, cpu_seconds(jobs[0]), *map(wall_seconds, jobs)))
    peer_s, own_s, one_s, two_s, both_s = np.median(rounds, axis=0)
    ratio = CANDIDATES * peer_s / own_s
    row("mujoco.rollout, steps a CPU-second", f"{steps / peer_s:,.0f}")
    row("Kernel in float32, steps a CPU-second", f"{CANDIDATES * steps / own_s:,.0f}")
    row("  against mujoco.rollout", f"{ratio:.0f} x", ">= 30", ratio >= 30)
    row("  two threads against one", f"{one_s / two_s:.2f} x", ">= 1.7", one_s / two_s >= 1.7)
    row("  two separate processes against one", f"{2 * one_s / both_s:.2f} x")


def exactness() -> None:
    droid = truetwin.read_logs(SHARED / "data/droid/test").episodes[0]
    stiff = SMOOTH | {
        "servo": {"gain": 300.0},
        "damping": {"coefficient": 30.0},
        "armature": {"inertia": 0.3},
    }
    cases = {
        "SO-101": (
            twin_of(builtin("so101"), SMOOTH),
            truetwin.read_logs(SHARED / "data/so101_sage/test/chirp_sweep").episodes[0],
        ),
        "Panda": (
            twin_of(driving(builtin("panda"), builtin("panda").joint_names[:7]), stiff),
            replace(droid, position=droid.position[:, :7], command=droid.command[:, :7]),
        ),
    }
    for name, (twin, episode) in cases.items():
        simulator = KernelSimulator(twin.robot, twin.limits, STEP_S, dtype=np.float64)
        candidate = simulator.kernel.pack(to_settings(twin.effects, twin.robot))
        ours = simulator.kernel.rollout(candidate, simulator.prepare(Timeline.of(episode)))[:, :, 0]
        gap = np.abs(ours - twin.predict([episode], engine="mujoco")[0]).max()
        row(
            f"{name}, no friction, float64: largest gap to MuJoCo, rad",
            f"{gap:.0e}",
            "<= 1e-9",
            gap <= 1e-9,
        )


def scaling() -> None:
    arm = StandInArm(0)
    episodes = [arm.record(str(k), motion) for k, motion in enumerate(varied_motions(0, 80, 10))]
    for search in (False, True):
        small, large = (
            cpu_seconds(
                lambda count=count, search=search: fit_so101(episodes[:count], search=search)
            )
            for count in (8, 80)
        )
        name = f"Ten times the log (80 s to 800 s), search {'on' if search else 'off'}"
        row(name, f"{large / small:.1f} x the CPU", "<= 12", large <= 12 * small)


def start() -> None:
    commands = [sys.executable, "-c", "import typer"], [sys.executable, "-m", "truetwin", "--help"]
    times = [
        [
            wall_seconds(lambda c=c: subprocess.run(c, check=True, capture_output=True))
            for c in commands
        ]
        for _ in range(15)
    ]
    bare, ours = np.median(times, axis=0)
    row(
        "truetwin --help against Python with Typer",
        f"{ours / bare:.1f} x",
        "<= 5",
        ours <= 5 * bare,
    )


def main() -> None:
    speed(truetwin.read_logs(SHARED / "data/so101_sage/train").episodes)
    exactness()
    scaling()
    start()


if __name__ == "__main__":
    main()
