import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import truetwin

SHARED = Path(os.environ.get("TRUETWIN_SHARED", Path(__file__).parents[2] / "shared"))


@pytest.fixture(scope="session", autouse=True)
def _kernel_cache(tmp_path_factory):
    """Compile from nothing, and leave the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRUETWIN_CACHE", str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        _absent(f"the real recordings are not in {SHARED}; see CONTRIBUTING.md")
    return SHARED


@pytest.fixture(scope="session")
def bubblewrap():
    if shutil.which("bwrap") is None:
        _absent("bubblewrap is not installed")


def _absent(reason):
    """A CI run must not pass by skipping."""
    pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


@pytest.fixture
def cli(tmp_path):
    """Run the real command in a scratch folder."""

    def run(*arguments):
        command = [sys.executable, "-m", "truetwin", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


@pytest.fixture(scope="session")
def tape_twin(shared, tmp_path_factory):
    """The folder of a twin of 50 real pick-and-places, whose rest pose overlaps in the model."""
    folder = tmp_path_factory.mktemp("tape") / "twin"
    truetwin.fit(shared / "data/so101_tape", folder)
    return folder
