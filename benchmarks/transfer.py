"""Does a network that saw only generated frames find the tool in real ones?

python -m benchmarks.transfer [--episodes 2,8] [--frames 1500] [--keep FOLDER]

For each test episode of droid_lab, the backgrounds, colours and light come from the other eight,
and so do the arm's poses. Only the cameras' places are the test episode's own. The network has the
first two stages of a pretrained ResNet-18, frozen, and learns keypoints and the position from them.
"""

import argparse
import math
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import optax
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import truetwin
from benchmarks.common import SHARED, row
from truetwin.core.headless import open_renderer
from truetwin.core.progress import silent
from truetwin.logs.reading import open_logs
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.grippers.mounting import with_gripper_turned
from truetwin.robots.kinematics import full_qpos
from truetwin.robots.poses import to_vectors
from truetwin.robots.reach import reach_m
from truetwin.tasks.annotation.appearance import appearance
from truetwin.tasks.annotation.footage import DemonstrationVideo, gripper_turn_deg
from truetwin.tasks.annotation.holds import Seen
from truetwin.vision.pictures.painter import Painter
from truetwin.vision.pictures.stage import TableDisc
from truetwin.vision.pictures.variety import varied
from truetwin.vision.pinhole import Pinhole
from truetwin.vision.store import read_rig

LAB, MODEL = SHARED / "data/droid_lab", SHARED / "models/panda_robotiq/panda.xml"
CAMERAS = "exterior_1", "exterior_2"
FRAMES_A_LOOK = 10  # as a short episode has one look
KEYPOINTS, STEPS, BATCH = 8, 3000, 16
MEAN, SD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])  # ImageNet's


def filmed(robot, episodes, rig, others):
    """Return the video, with the gripper as it is mounted, and the table under its lowest poses."""

    def video_of(own):
        gripper = Gripper(own)
        everything = [Seen(e, gripper, np.zeros(len(own.joint_names))) for e in episodes]
        middle_m = np.vstack([everything[k].tool[:, :3, 3] for k in others]).mean(axis=0)
        floor_m = np.median([everything[k].lowest_m.min() for k in others])
        table = TableDisc((*middle_m[:2], floor_m), reach_m(own))
        cameras = [{n: c for n, c in rig.cameras_in(e).items() if n in CAMERAS} for e in episodes]
        return DemonstrationVideo(everything, cameras, table)

    turn_deg = gripper_turn_deg(video_of(robot), others)
    return video_of(with_gripper_turned(robot, math.radians(turn_deg)))


def poses_like(paths, gripper, table_m, count, rng):
    """Draw poses between and around recorded ones, above the table."""
    recorded, limits = np.vstack(paths), gripper.robot.limits
    first, second = recorded[rng.integers(len(recorded), size=(2, 4 * count))]
    poses = first + rng.uniform(0, 0.5, (len(first), 1)) * (second - first)
    poses = (poses + rng.normal(0, 0.06, poses.shape)).clip(*limits.T)
    poses[:, gripper.joints] = first[:, gripper.joints]
    return poses[gripper.poses(poses)[:, 2, 3] > table_m - 0.01][:count]


def our_frames(video, looks, pinholes, poses, rng):
    """Yield pairs as `expand --vary-looks` draws them."""
    figure, robot = video.figure, video.everything[0].gripper.robot
    data = mujoco.MjData(robot.model)
    for k, data.qpos[:] in enumerate(full_qpos(robot, poses)):
        if k % FRAMES_A_LOOK == 0:
            setups = varied(looks, figure, pinholes, rng).values()
            painters = [Painter(figure, setup, looks.table, rng) for setup in setups]
        yield [painter.draw(figure.poses(data)) for painter in painters]


def plain_frames(robot, table_m, pinholes, poses, rng):
    """Yield pairs in MuJoCo's own look, with its colours and its light varied."""
    spec = robot.spec()
    spec.visual.quality.shadowsize = spec.visual.quality.offsamples = 0
    spec.stat.extent, spec.visual.map.znear, spec.visual.map.zfar = 1.0, 0.004, 30.0
    headlight = spec.visual.headlight
    headlight.ambient, headlight.diffuse, headlight.specular = [0.3] * 3, [0.25] * 3, [0.0] * 3
    for light in list(spec.lights):
        spec.delete(light)
    kind = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
    spec.worldbody.add_light(type=kind, specular=[0.0] * 3, castshadow=False)
    table = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[20, 20, 20])
    table.pos, table.rgba = [0, 0, table_m], [0.72, 0.66, 0.56, 1]
    for site in spec.sites:
        site.group = 5
    for name, own in pinholes.items():
        position_m, quat = np.split(to_vectors(own.pose[None])[0], [3])
        camera = spec.worldbody.add_camera(name=name, pos=position_m, quat=quat)
        camera.resolution, camera.sensor_size = own.size_px, np.multiply(own.size_px, 1e-5)
        camera.focal_pixel = own.focal_px
    model = spec.compile()
    data, rgba = mujoco.MjData(model), model.geom_rgba.copy()
    colours, which = np.unique(rgba[:, :3], axis=0, return_inverse=True)
    with open_renderer(model, *own.size_px[::-1]) as renderer:
        for k, data.qpos[:] in enumerate(full_qpos(robot, poses)):
            if k % FRAMES_A_LOOK == 0:
                tinted = colours * rng.uniform(0.6, 1.25, (len(colours), 1))
                tinted += rng.uniform(-0.08, 0.08, colours.shape)
                has_own = (rgba != [0.5, 0.5, 0.5, 1]).any(axis=1)  # Others keep their material's.
                model.geom_rgba[has_own, :3] = tinted.clip(0, 1)[which.ravel()][has_own]
                model.light_dir[0] = [-0.3, 0.2, -1] + rng.uniform(-0.6, 0.6, 3) * [1, 1, 0]
                model.light_diffuse[0] = 0.55 * rng.uniform(0.6, 1.25) * rng.uniform(0.9, 1.1, 3)
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
                stage(model, data)
            pair = []
            for name in pinholes:
                renderer.update_scene(data, name)
                pair.append(renderer.render())
            yield pair


def convolved(x, kernel, stride=1):
    padding = [(kernel.shape[-1] // 2,) * 2] * 2
    layout = "NHWC", "OIHW", "NHWC"
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=layout)


def resnet_features():
    """Return a function from pairs of frames to features at an eighth of their size."""
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def layer(x, conv, norm, stride=1):
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        x = convolved(x, weights[f"{conv}.weight"], stride) - weights[f"{norm}.running_mean"]
        return x * gain + weights[f"{norm}.bias"]

    @jax.jit
    def features(pair):
        x = jax.nn.relu(layer((pair / 255 - MEAN) / SD, "conv1", "bn1", 2))
        window, strides, padding = (1, 3, 3, 1), (1, 2, 2, 1), ((0, 0), (1, 1), (1, 1), (0, 0))
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, strides, padding)
        for block in ("layer1.0", "layer1.1", "layer2.0", "layer2.1"):
            stride = 2 if block == "layer2.0" else 1
            y = jax.nn.relu(layer(x, f"{block}.conv1", f"{block}.bn1", stride))
            if stride == 2:
                x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
            x = jax.nn.relu(x + layer(y, f"{block}.conv2", f"{block}.bn2"))
        return x.astype(jnp.float16)

    return lambda pairs: np.array([features(np.array(pair)) for pair in pairs])


def trained(features, positions_m):
    """Return a function from features to the tool's position."""
    rng, middle_m = np.random.default_rng(0), positions_m.mean(axis=0)
    sample = features[:50].astype(np.float32)
    mean, sd = sample.mean(axis=(0, 1, 2, 3)), sample.std(axis=(0, 1, 2, 3)) + 0.1

    def fresh(inputs, outputs):
        return rng.normal(0, inputs**-0.5, (inputs, outputs)).astype(np.float32), np.zeros(
            outputs, np.float32
        )

    sizes = [(128, 32), (32, KEYPOINTS), (4 * KEYPOINTS, 128), (128, 3), (4 * KEYPOINTS, 3)]
    parameters = [fresh(*size) for size in sizes]
    height, width = features.shape[2:4]
    grid = np.stack(np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j], -1).reshape(-1, 2)

    def predict(parameters, x):
        def dense(k, x):
            return x @ parameters[k][0] + parameters[k][1]

        heat = dense(1, jax.nn.relu(dense(0, (x - mean) / sd))).reshape(len(x), 2, -1, KEYPOINTS)
        points = jnp.einsum("bcpk,pa->bcka", jax.nn.softmax(heat, 2), grid).reshape(len(x), -1)
        return middle_m + 0.2 * (dense(3, jax.nn.gelu(dense(2, 2 * points))) + dense(4, points))

    optimiser = optax.adamw(
        optax.warmup_cosine_decay_schedule(0, 3e-3, 50, STEPS), weight_decay=0.05
    )

    @jax.jit
    def step(parameters, state, x, target_m):
        def loss(own):
            return jnp.sqrt(((predict(own, x) - target_m) ** 2).sum(axis=1) + 1e-6).mean()

        updates, state = optimiser.update(jax.grad(loss)(parameters), state, parameters)
        return optax.apply_updates(parameters, updates), state

    state = optimiser.init(parameters)
    for batch in rng.integers(len(features), size=(STEPS, BATCH)):
        parameters, state = step(parameters, state, features[batch], positions_m[batch])
    return lambda x: np.asarray(predict(parameters, x))


def errors_mm(test, count, folder, features_of, looks_of=("ours", "plain")):
    """Return the median error on a test episode's real frames, for each look."""
    if not (folder / "cameras").exists():
        truetwin.cameras(LAB, folder / "cameras", robot=MODEL)
    rig, opened = read_rig(folder / "cameras/cameras.json"), open_logs(LAB, None, MODEL)
    episodes = opened.recording.episodes
    others = [k for k in range(len(episodes)) if k != test]
    video = filmed(opened.robot, episodes, rig, others)
    looks, seen = appearance(video, others, silent)[0], video.everything[test]
    pinholes = {name: Pinhole.of(video.cameras[test][name]) for name in CAMERAS}
    table_m, rng = looks.table.middle_m[2], np.random.default_rng(0)
    poses = poses_like(
        [video.everything[k].path for k in others], seen.gripper, table_m, count, rng
    )

    rows, footage = np.arange(len(seen.path)), {own.camera: own for own in seen.episode.footage}
    real = features_of(
        zip(*([image for _, image in footage[n].read(rows)] for n in CAMERAS), strict=True)
    )
    frames = {
        "ours": our_frames(video, looks, pinholes, poses, rng),
        "plain": plain_frames(seen.gripper.robot, table_m, pinholes, poses, rng),
    }
    found = {}
    for look in looks_of:
        predict = trained(features_of(frames[look]), seen.gripper.poses(poses)[:, :3, 3])
        found[look] = 1000 * np.median(np.linalg.norm(predict(real) - seen.tool[:, :3, 3], axis=1))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", default="2,8")
    parser.add_argument("--frames", type=int, default=1500)
    parser.add_argument("--keep", type=Path, help="a folder for the cameras, from run to run")
    given, features_of = parser.parse_args(), resnet_features()
    with tempfile.TemporaryDirectory() as scratch:
        for test in map(int, given.episodes.split(",")):
            found = errors_mm(test, given.frames, given.keep or Path(scratch), features_of)
            ours, plain = found["ours"], found["plain"]
            row(f"Episode {test}: median error, mm", f"{ours:.1f}", "≤ 25", ours <= 25)
            row(
                "  with MuJoCo's plain look, mm",
                f"{plain:.1f}",
                "≥ 3 times that",
                plain >= 3 * ours,
            )


if __name__ == "__main__":
    main()
