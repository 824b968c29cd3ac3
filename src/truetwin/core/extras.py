"""Optional packages, and how to tell a user to install them."""

import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from truetwin.errors import TruetwinError


def how_to_install(extra: str) -> str:
    """Name the command for a clone, and one that works however truetwin was installed."""
    from importlib.metadata import requires

    packages = [
        f'"{own.partition(";")[0].strip()}"'
        for own in requires("truetwin") or ()
        if re.search(rf"extra == .{extra}.", own)
    ]
    return f'In a clone, run: pip install ".[{extra}]". Or run: pip install {" ".join(packages)}'


@contextmanager
def needing(extra: str, purpose: str, error: type[TruetwinError]) -> Iterator[None]:
    """Turn a failed import into a message that says what to install."""
    try:
        yield
    except ImportError as cause:
        if extra == "lerobot" and sys.version_info < (3, 12):
            purpose += (
                f" cannot run on this Python {platform.python_version()}. On 3.12 or later, it"
            )
        raise error(f'{purpose} needs the extra "{extra}". {how_to_install(extra)}') from cause
