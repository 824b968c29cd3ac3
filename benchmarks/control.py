"""The built-in controllers on held-out seeds of the pickup worlds."""

import numpy as np

import truetwin
from benchmarks.common import in_parallel, row
from truetwin.control import Adaptive
from truetwin.worlds.grading.seeds import choose_seeds
from truetwin.worlds.pickup.episode import PickupEpisode, controller_spec
from truetwin.worlds.pickup.rules import DWELL, MOVE, PICKUP_SEGMENT, SCENARIOS
from truetwin.worlds.pickup.two_link import TwoLink

SEEDS, OTHER_SEEDS = 200, 100


def graded(world: str, controller: str, scenario: str, seeds: int):
    result = truetwin.grade(world, controller, scenario=scenario, seeds=seeds)
    shares = " ".join(f"{share:5.1%}" for share in result.grade.share.values())
    median = result.grade.quantile(0.5)
    errors = " ".join(f"{1000 * median[key]:6.2f}" for key in ("track_rms", "max_end_error"))
    print(f"{world:<13}{scenario:<12}{controller:<16}{shares}  {errors}", flush=True)
    return result


def payload_error(seed: int) -> float:
    episode = PickupEpisode(TwoLink, SCENARIOS["nominal"], seed)
    controller = Adaptive(controller_spec(TwoLink, SCENARIOS["nominal"]))
    for _ in range(PICKUP_SEGMENT * (MOVE + DWELL) + MOVE):
        episode.advance(controller.step(episode.observe()))
    return abs(controller.payload_kg / episode.payload_kg - 1)


def main() -> None:
    print("Shares of safe, reaches, settles and tracks; median track_rms and max_end_error in mm")
    usual = [graded("pickup-lag", c, "nominal", SEEDS) for c in ("pd", "pid", "computed-torque")]
    ours = graded("pickup-lag", "adaptive", "nominal", SEEDS).grade
    others = {
        (world, scenario): graded(world, "adaptive", scenario, OTHER_SEEDS).grade.share["settles"]
        for world in ("pickup-lag", "panda-pickup")
        for scenario in SCENARIOS
        if (world, scenario) != ("pickup-lag", "nominal")
    }
    tracks, rms_mm = ours.share["tracks"], 1000 * ours.quantile(0.5)["track_rms"]
    row("adaptive: tracks", f"{tracks:.1%}", ">= 99%", tracks >= 0.99)
    row("  median track_rms, mm", f"{rms_mm:.3f}", "<= 0.30", rms_mm <= 0.3)
    passing = sum(result.grade.passed for result in usual)
    row("Usual controllers that pass the gate", str(passing), "0", passing == 0)
    worst = max(in_parallel(payload_error, choose_seeds(SEEDS, False, 0)))
    row("Payload error after the first loaded move, worst", f"{worst:.1%}", "<= 5%", worst <= 0.05)
    for key in (("pickup-lag", "wrong-model"), ("panda-pickup", "nominal")):
        row(f"{', '.join(key)}: settles", f"{others[key]:.0%}", ">= 90%", others[key] >= 0.9)
    for world in ("pickup-lag", "panda-pickup"):
        runs = [truetwin.grade(world, seeds=5, workers=1).grade.step_seconds_p99 for _ in range(3)]
        share = np.median(runs) / 0.01
        row(
            f"{world}: a step's 99th percentile, of the period",
            f"{share:.3f}",
            "<= 0.1",
            share <= 0.1,
        )


if __name__ == "__main__":
    main()
