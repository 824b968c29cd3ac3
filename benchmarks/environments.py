"""Do samples span the real arm, and how fast do the environments step? A folder keeps the twins."""

import copy
import runpy
import sys
import tempfile
from pathlib import Path

import mujoco
import numpy as np

import truetwin
from benchmarks.common import SHARED, cpu_seconds, row, twin_of
from truetwin.twin.engines.plain import replay_plain
from truetwin.twin.export.mjcf import native_spec

DRAWS, ARMS, SCENES = 40, 1024, 32


def spanning(name: str, twin: truetwin.Twin, held_out, folder: Path) -> None:
    real, best = np.vstack([e.position for e in held_out]), np.vstack(twin.predict(held_out))
    exported = truetwin.export(twin, folder / f"{name}.xml", force=True)
    module = runpy.run_path(str(exported.draws.with_name("draws.py")))
    model = mujoco.MjModel.from_xml_path(str(exported.file))

    def in_mujoco(k: int) -> list[np.ndarray]:
        module["apply"](model, k)
        return [replay_plain(model, twin.joint_names, episode) for episode in held_out]

    belief = twin.draws(DRAWS)
    for kind, predict in (
        ("samples", lambda k: twin.sample(k).predict(held_out)),
        (
            "the belief alone",
            lambda k: twin.with_parameters({n: x[k] for n, x in belief.items()}).predict(held_out),
        ),
        ("the export's draws", in_mujoco),
    ):
        drawn = np.array([np.vstack(predict(k)) for k in range(DRAWS)])
        share = np.mean((drawn.min(axis=0) <= real) & (real <= drawn.max(axis=0)))
        errors = np.abs(drawn - real)[..., :5].mean(axis=(1, 2))
        ratio, is_bar = np.median(errors) / np.abs(best - real)[:, :5].mean(), kind == "samples"
        row(
            f"{name}, {kind}: readings within {DRAWS}",
            f"{share:.1%}",
            *(">= 85%", share >= 0.85) * is_bar,
        )
        row(
            "  the median one's error, over the twin's",
            f"{ratio:.2f}",
            *("<= 2.5", ratio <= 2.5) * is_bar,
        )


def arm_speeds(twin: truetwin.Twin) -> None:
    """Each makes control steps of 20 ms, towards a new random pose every half second."""
    rng, model = np.random.default_rng(0), native_spec(twin).compile()
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT  # as on the kernel
    actions = np.repeat(rng.uniform(-0.5, 0.5, (40, ARMS, 6)), 25, axis=0).astype(np.float32)
    commands = twin.limits.mean(axis=1) + np.ptp(twin.limits, axis=1) / 2 * actions[:, :20]
    data, single, vector = (
        mujoco.MjData(model),
        truetwin.TwinEnv(twin),
        truetwin.TwinVectorEnv(twin, ARMS),
    )
    vector.reset(seed=0)

    def plain() -> None:
        for data.ctrl[:] in commands.transpose(1, 0, 2).reshape(-1, 6):
            mujoco.mj_step(model, data, 4)

    def one() -> None:
        for episode in actions[:, 0].reshape(-1, 200, 6):
            single.reset()
            for action in episode:
                single.step(action)

    peer = commands[..., 0].size / cpu_seconds(plain)
    ours = actions[..., 0].size / cpu_seconds(lambda: [vector.step(own) for own in actions])
    row("The exported MJCF, steps a CPU-second", f"{peer:,.0f}")
    row("TwinEnv", f"{len(actions) / cpu_seconds(one):,.0f}")
    row(f"TwinVectorEnv of {ARMS}, resets included", f"{ours:,.0f}")
    row("  over the MJCF", f"{ours / peer:.0f}", ">= 10", ours >= 10 * peer)


def task_speeds(name: str, task: Path) -> None:
    """Each runs the recorded commands from the recorded starts, to the end of the task."""
    env = truetwin.TaskEnv(task, cameras=())
    recording, scene = env.dealer.brief.recording, env.dealer.scene
    shown = [*recording.episodes * 10][:10]
    starts, counts = [], []

    def ours() -> None:
        for episode in shown:
            env.reset(options={"episode": episode.name})
            starts.append(copy.copy(env.data))
            actions = iter(env.dealer.cell.features.action(episode.command))
            counts.append(
                next(
                    (k + 1 for k, own in enumerate(actions) if env.step(own)[2]),
                    len(episode.command),
                )
            )

    # Bare MuJoCo gets the twin's servos as an export has them. The maker's crush the object.
    model, twin = copy.copy(scene.model), env.dealer.brief.twin
    servos = native_spec(twin).compile()
    for field in ("actuator_gainprm", "actuator_biasprm", "actuator_forcerange"):
        getattr(model, field)[:] = getattr(servos, field)
    for field in ("dof_damping", "dof_armature", "dof_frictionloss"):
        getattr(model, field)[: servos.nv] = getattr(servos, field)
    model.opt.integrator, data = mujoco.mjtIntegrator.mjINT_IMPLICITFAST, mujoco.MjData(model)

    def bare() -> None:
        for episode, start, count in zip(shown, starts, counts, strict=False):
            mujoco.mj_resetData(model, data)
            data.qpos, data.mocap_pos, data.mocap_quat = (
                start.qpos,
                start.mocap_pos,
                start.mocap_quat,
            )
            for data.ctrl[:] in episode.command[:count] + twin.zeros:
                mujoco.mj_step(model, data, scene.steps_a_command)

    ours()
    steps = sum(counts)
    single, peer = steps / cpu_seconds(ours), steps / cpu_seconds(bare)
    row(f"{name}: bare MuJoCo, steps a CPU-second", f"{peer:,.0f}")
    row("  TaskEnv, resets included", f"{single:,.0f}")
    row("  over bare MuJoCo", f"{single / peer:.2f}", ">= 0.5", single >= peer / 2)
    vector = truetwin.TaskVectorEnv(env.dealer, SCENES, episode=shown[0].name, threads=1)
    actions = np.repeat(
        env.dealer.cell.features.action(shown[0].command)[: counts[0], None], SCENES, axis=1
    )
    vector.reset()
    vector.step(actions[0])  # It compiles.
    seconds = cpu_seconds(lambda: [vector.reset(), *map(vector.step, actions)])
    row(f"  TaskVectorEnv of {SCENES}, on one thread", f"{actions[..., 0].size / seconds:,.0f}")


def main(folder: Path) -> None:
    tape = SHARED / "data/so101_tape"
    twin = twin_of("so101_tape", folder, options=truetwin.LogOptions(episodes="0:40"))
    arm_speeds(twin)
    for name, episodes in (("A box", "0:1"), ("A ring", "0:40")):
        if not (task := folder / f"{name}.yaml").exists():
            truetwin.annotate(
                tape, folder / "so101_tape", task, options=truetwin.LogOptions(episodes=episodes)
            )
        task_speeds(name, task)
    spanning("tape", twin, truetwin.read_logs(tape, twin=twin).episodes[40:], folder)
    twin = twin_of("so101_sage/train", folder)
    spanning(
        "SAGE",
        twin,
        truetwin.read_logs(SHARED / "data/so101_sage/test", twin=twin).episodes,
        folder,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
