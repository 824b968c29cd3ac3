"""Leave a twin, and a demonstration for LeRobot to record, in a folder."""

import json
import sys
from pathlib import Path

import numpy as np
from support.demos import show
from support.twins import make_twin

from truetwin.twin.store import write_twin

if __name__ == "__main__":
    folder, twin, shown = Path(sys.argv[1]), make_twin(), show()
    (folder / "twin").mkdir()
    write_twin(twin, folder / "twin")
    content = {
        "names": [f"{name}.pos" for name in twin.joint_names],
        "action": np.degrees(shown.commands).tolist(),
        "observation.state": np.degrees(shown.rollout.readings[:-1]).tolist(),
    }
    (folder / "shown.json").write_text(json.dumps(content))
