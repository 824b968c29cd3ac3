"""Run a module under limits that it cannot lift: python -m ... BYTES MODULE [ARGUMENTS]."""

import contextlib
import os
import resource
import runpy
import sys
from pathlib import Path

from truetwin.core.workers.host import end_with_parent

_MOST_FILE_BYTES = 2**30  # A runaway write must not fill the disk.


def main() -> None:
    """Set the limits, and become the module."""
    memory_bytes, module = int(sys.argv.pop(1)), sys.argv.pop(1)
    limits = {
        resource.RLIMIT_AS: memory_bytes,
        resource.RLIMIT_FSIZE: _MOST_FILE_BYTES,
        resource.RLIMIT_CORE: 0,
    }
    for kind, limit in limits.items():
        with contextlib.suppress(ValueError):  # It is lower already, or this is macOS.
            resource.setrlimit(kind, (limit, limit))
    Path(os.environ["TMPDIR"]).mkdir(parents=True, exist_ok=True)
    end_with_parent()
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
