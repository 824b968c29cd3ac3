"""Draw the README's picture from a twin of SAGE's `train`. It needs the `bench` extra."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import truetwin
from benchmarks.common import SHARED
from benchmarks.replay_unit import makers_model
from truetwin.robots.rigid_body import tool_positions
from truetwin.twin.engines.plain import replay_plain

ELBOW, SECONDS = 2, 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("twin")
    twin = truetwin.load_twin(parser.parse_args().twin)
    test = truetwin.read_logs(SHARED / "data/so101_sage/test").episodes
    predictions = twin.predict(test)
    errors = [np.abs(p - e.position).mean() for p, e in zip(predictions, test, strict=True)]
    typical = np.argsort(errors)[len(test) // 2]
    episode, predicted = test[typical], predictions[typical]
    stock = replay_plain(makers_model(), twin.joint_names, episode)

    time_s = episode.time_s - episode.time_s[0]
    shown = np.abs(time_s - time_s[-1] / 2) < SECONDS / 2
    figure, (angle, gap) = plt.subplots(1, 2, figsize=(10, 2.9), layout="constrained")
    measured = np.degrees(episode.position[shown, ELBOW])
    angle.plot(time_s[shown], measured, color="#1c2330", lw=3.2, label="real arm")
    tool_m = tool_positions(twin.robot, episode.position)
    for name, position, colour in (
        ("maker's model", stock, "#e8850c"),
        ("twin", predicted, "#3d9bff"),
    ):
        angle.plot(time_s[shown], np.degrees(position[shown, ELBOW]), color=colour, label=name)
        gap_mm = 1000 * np.linalg.norm(tool_positions(twin.robot, position) - tool_m, axis=-1)
        gap.plot(time_s[shown], gap_mm[shown], color=colour)
    for axes, title in ((angle, "Elbow, degrees"), (gap, "Error at the gripper, mm")):
        axes.set(title=title, xlabel="seconds", xlim=time_s[shown][[0, -1]])
        axes.spines[["top", "right"]].set_visible(False)
    gap.set_ylim(0)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig("docs/result.png", dpi=110)
    print(f"Drew {episode.name}, the test motion with the median error.")


if __name__ == "__main__":
    main()
