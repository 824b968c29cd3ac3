"""The whole path, from a filmed stand-in arm to a policy that works on that arm."""

import json
import re

import pytest
import yaml

import truetwin
from truetwin.errors import OutputError, TaskError


@pytest.mark.slow
def test_the_tour_ends_with_a_policy_that_works_on_the_arm_and_a_page_that_shows_it(cli, tmp_path):
    done = cli("tour", "--out", "made", "--json")
    assert done.returncode == 0, done.stderr
    (folder := tmp_path / "moved").parent.joinpath("made").rename(folder)
    said = " ".join(own["said"] for own in json.loads(done.stdout)["steps"])
    in_twin, on_arm = map(int, re.findall(r"succeeds in (\d+)%", said))
    assert min(in_twin, on_arm) >= 85
    front = truetwin.load_twin(folder / "twin").cameras["front"]
    assert front.position_m == pytest.approx((0.5, -0.3, 0.3), abs=0.008)
    # The video shows no target, but the dataset's poses tell a policy where it is.
    assert yaml.safe_load((folder / "task.yaml").read_text())["layouts"]["target"]["xy_m"] > 0
    page = (folder / "report.html").read_text().partition("<script>")[0]
    links = re.findall(r'<(?:a href|video src)="([^"]+)"', page)
    assert (len(links), [own for own in links if not (folder / own).is_file()]) == (11, [])
    assert truetwin.replay(folder / "task.yaml").succeeded == 5


def test_a_folder_of_the_users_is_refused_before_any_work(tmp_path):
    (tmp_path / "mine.txt").write_text("kept")
    with pytest.raises(OutputError, match="not an earlier output"):
        truetwin.tour(tmp_path, force=True)
    assert [own.name for own in tmp_path.iterdir()] == ["mine.txt"]


def test_a_camera_that_the_stand_in_lacks_is_refused_by_name(tmp_path):
    with pytest.raises(TaskError, match=r"no camera 'top'\. Choose from front, wrist"):
        truetwin.demonstrate_pick_place(tmp_path / "demos", cameras=["front", "top"])
