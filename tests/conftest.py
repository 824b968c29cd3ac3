import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

import truetwin

SHARED = Path(os.environ.get("TRUETWIN_SHARED", Path(__file__).parents[2] / "shared"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "tape_twin" in item.fixturenames:  # A fit of 50 real episodes.
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory):
    """A folder that all the workers of one run share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def _kernel_cache(common_folder):
    """Compile from nothing, once a run, and leave the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRUETWIN_CACHE", str(common_folder / "kernels"))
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


@pytest.fixture(scope="session")
def chromium():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    return found or _absent("chromium is not on PATH")


@pytest.fixture(scope="session")
def old_mujoco():
    """A folder with MuJoCo 3.11, which mjlab pins."""
    folder = Path(sys.prefix) / "mujoco-3.11"
    return folder if folder.is_dir() else _absent("MuJoCo 3.11 is absent; `make test` installs it")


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
def tape_twin(shared, common_folder):
    """The folder of a twin of 50 real pick-and-places, whose rest pose overlaps in the model."""
    folder = common_folder / "tape-twin"
    with FileLock(common_folder / "tape-twin.lock"):
        if not folder.exists():
            truetwin.fit(shared / "data/so101_tape", folder)
    return folder
