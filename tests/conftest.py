import os
import subprocess
import sys
from pathlib import Path

import pytest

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
        reason = f"the real recordings are not in {SHARED}; see CONTRIBUTING.md"
        # A CI run must not pass by skipping them.
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return SHARED


@pytest.fixture
def cli(tmp_path):
    """Run the real command in a scratch folder."""

    def run(*arguments):
        command = [sys.executable, "-m", "truetwin", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run
