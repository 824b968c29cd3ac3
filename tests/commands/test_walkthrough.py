"""The walk-through's own commands, at a small size, on a local copy of its dataset."""

import json
import re
import shlex

import pytest
from support import ROOT

PAGE = ROOT / "docs/walkthrough.md"
SMALL = {
    "fit": "--episodes 0:3 --no-search",
    "expand": "--count 6 --workers 1",
    "imitate": "--steps 30",
    "grade": "--count 2 --workers 1",
}


@pytest.mark.slow
def test_each_command_takes_what_the_one_before_made(shared, cli, tmp_path):
    results = {}
    for line in re.findall(r"(?m)^truetwin (.*)$", PAGE.read_text(encoding="utf-8")):
        logs = shared / "data/so101_tape"
        verb, *words = (logs if arg.startswith("hf://") else arg for arg in shlex.split(line))
        done = cli(verb, *words, *SMALL.get(verb, "").split(), "--json")
        assert done.returncode == 0, done.stderr
        results[verb] = json.loads(done.stdout)

    assert list(results) == ["inspect", "fit", "annotate", "expand", "verify", "imitate", "grade"]
    assert (results["inspect"]["robot"], results["inspect"]["episodes"]) == ("so101", 50)
    errors = results["fit"]["held_out"]
    assert errors["after"]["arm"]["mae"] < errors["before"]["arm"]["mae"] / 2
    assert results["verify"]["episodes"] == results["imitate"]["episodes"] == 6
    (graded,) = results["grade"]["policies"]
    assert set(graded["success"]) == {"nominal", "weak-servo", "other-object"}
    for name in re.findall(r"`([\w/]+\.(?:html|yaml))`", PAGE.read_text(encoding="utf-8")):
        assert (tmp_path / name).is_file()
