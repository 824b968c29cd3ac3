"""Each skill, from five demonstrations on a stand-in arm to a policy on it.

Pass a folder to be able to resume, and after it the skills to run.
"""

import sys
import tempfile
from pathlib import Path

import truetwin
from benchmarks.common import row
from truetwin.worlds.pickplace.chores import CHORES

ARM, EPISODES, LAYOUTS = 0, 400, 100


def main(folder: Path, skill: str) -> None:
    shown, twin, task = folder / "shown", folder / "twin", folder / "task.yaml"
    if not task.exists():
        folder.mkdir(exist_ok=True)
        truetwin.demonstrate_pick_place(shown, count=5, arm=ARM, skill=skill, force=True)
        truetwin.fit(shown, twin, force=True)
        truetwin.annotate(shown, twin, task)
    replayed = truetwin.replay(task, force=True)
    row(f"{skill}: demonstrations that replay", f"{replayed.succeeded} of 5")
    made = truetwin.expand(task, folder / "dataset", count=EPISODES, recovery=0.5)
    share = made.accepted / made.attempted
    row("  accepted", f"{share:.1%}", ">= 80%", share >= 0.8)
    if not (policy := folder / "policy").exists():
        truetwin.imitate_arm(folder / "dataset", policy)
    success = truetwin.grade("pick-place", policy=policy, seeds=LAYOUTS, scenario="nominal").success
    row(
        "  its policy on the stand-in",
        f"{success['nominal']:.0%}",
        ">= 80%",
        success["nominal"] >= 0.8,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[2:] or CHORES:
            main(Path(sys.argv[1] if sys.argv[1:] else scratch) / name, name)
