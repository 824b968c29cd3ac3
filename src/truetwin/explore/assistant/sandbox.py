"""Start Python where it sees only itself and one workspace."""

import contextlib
import os
import shutil
import signal
import site
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from truetwin.errors import AssistantError
from truetwin.explore.assistant.options import Containment

PRIVATE = ".truetwin"
"""The folder within a workspace for caches and temporary files."""

_PACKAGE = Path(__file__).resolve().parents[2]
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives", "/nix/store")
_INHERITED = ("LD_LIBRARY_PATH", "MUJOCO_GL", "SYSTEMROOT")
_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
_WITHOUT = "Or pass --no-sandbox, which lets that code do all that you can."
_TAIL_BYTES = 2000


def check_bubblewrap(containment: Containment) -> None:
    """Refuse to go on without a sandbox that works, unless the user has waived it."""
    if not containment.sandbox:
        return
    if shutil.which("bwrap") is None:
        raise AssistantError(
            "Code that a language model writes needs the sandbox bubblewrap, which is not"
            f" installed. On Linux, run: apt-get install bubblewrap. {_WITHOUT}"
        )
    command = [*_bubblewrap(), "--", sys.executable, "-I", "-S", "-c", ""]
    tried = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    if tried.returncode:
        said = tried.stderr.decode(errors="replace").strip().rpartition("\n")[2].rstrip(".")
        raise AssistantError(
            f"The sandbox bubblewrap does not work here: {said}. Allow user namespaces. {_WITHOUT}"
        )


class Sandbox:
    """`hidden` names folders of the workspace that appear empty."""

    def __init__(
        self, workspace: Path, containment: Containment, hidden: Sequence[str] = ()
    ) -> None:
        self.workspace, self.containment, self._hidden = workspace.resolve(), containment, hidden
        self._children: set[Child] = set()
        guarded = {
            "your home folder": Path.home(),
            "Python": Path(sys.prefix),
            "truetwin": _PACKAGE,
        }
        for name, path in guarded.items():
            if path.resolve().is_relative_to(self.workspace):
                raise AssistantError(
                    f"The workspace {workspace} holds {name}, which a language model's code could"
                    " then change. Choose a folder of its own."
                )
        try:
            for folder in (self.workspace, *(self.workspace / name for name in hidden)):
                if folder.is_symlink():
                    raise AssistantError(f"{folder} is a link. Move it out of the workspace.")
                folder.mkdir(parents=True, exist_ok=True)
        except OSError as cause:
            raise AssistantError(
                f"Cannot use {workspace} as the workspace: {cause.strerror}."
            ) from cause

    def inside(self, name: str) -> str:
        """Return a path from the workspace, or refuse one that leads out of it."""
        try:
            path = (self.workspace / name).resolve()
        except (OSError, RuntimeError, ValueError) as cause:
            raise AssistantError(f"{name!r} is not a usable path.") from cause
        if "://" in name or not path.is_relative_to(self.workspace):
            raise AssistantError(f"{name} is outside the workspace. Use a path within it.")
        relative = path.relative_to(self.workspace)
        if relative.parts[:1] and relative.parts[0] in self._hidden:
            raise AssistantError(
                f"The folder {relative.parts[0]} is for the user alone, to read or write."
            )
        return str(relative)

    def start(self, module: str, *arguments: str) -> "Child":
        """Run a module. Bubblewrap ends it when the calling *thread* ends."""
        limit = str(int(self.containment.memory_limit_gb * 2**30))
        command = [sys.executable, "-P", "-m", "truetwin.core.workers.limited", limit, module]
        if self.containment.sandbox:
            place = str(self.workspace)
            hidden = [self.workspace / name for name in self._hidden]
            mounts = _bubblewrap("--bind", place, place, *_emptied(hidden), "--chdir", place)
            command = [*mounts, "--", *command]
        child = Child([*command, *arguments], self.workspace, self._environment())
        self._children = {child, *(own for own in self._children if own.alive)}
        return child

    def close(self) -> None:
        """End all that runs in it."""
        for child in self._children:
            child.kill()

    def _environment(self) -> dict[str, str]:
        private = self.workspace / PRIVATE
        return {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
            "PYTHONPATH": os.pathsep.join([str(_PACKAGE.parent), *map(str, _user_packages())]),
            "HOME": str(private),
            "TMPDIR": str(private / "tmp"),
            "TRUETWIN_CACHE": str(private / "kernels"),
            "PYTHONUTF8": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONFAULTHANDLER": "1",
            # Each thread and arena reserves address space, which is what the limit counts.
            "OPENBLAS_NUM_THREADS": "1",
            "LP_NUM_THREADS": "0",
            "MALLOC_ARENA_MAX": "2",
        }


class Child:
    """A process with pipes, which keeps the end of what it wrote to stderr."""

    def __init__(self, command: Sequence[str], folder: Path, environment: dict[str, str]) -> None:
        pipe = subprocess.PIPE
        self._process = process = subprocess.Popen(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=folder,
            env=environment,
            start_new_session=True,
        )
        assert process.stdin is not None
        assert process.stdout is not None
        self.input, self.output, self._tail, self.expired = (
            process.stdin,
            process.stdout,
            b"",
            False,
        )
        self._draining = threading.Thread(target=self._drain, args=[process.stderr], daemon=True)
        self._draining.start()

    @property
    def alive(self) -> bool:
        """Whether it still runs."""
        return self._process.poll() is None

    @contextlib.contextmanager
    def deadline(self, seconds: float) -> Iterator[None]:
        """Kill it if the block takes too long. That ends any wait on its pipes."""

        def expire() -> None:
            self.expired = True
            self.kill()

        timer = threading.Timer(seconds, expire)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def kill(self) -> None:
        """End it, and what it started."""
        if self._process.returncode is None and hasattr(os, "killpg"):
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()

    def end(self, patience_s: float = 0.0) -> tuple[int, str]:
        """Return its exit code and its last words, once it has ended or been killed."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience_s)
        self.kill()
        self._draining.join(1.0)
        for pipe in (self.input, self.output):
            with contextlib.suppress(OSError):
                pipe.close()
        return self._process.returncode, self._tail.decode(errors="replace").strip()

    def _drain(self, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := os.read(pipe.fileno(), 1 << 16):
                self._tail = (self._tail + chunk)[-_TAIL_BYTES:]


def _bubblewrap(*more: str) -> list[str]:
    """Mount the system and Python read-only, without the built-in worlds' true physics."""
    roots = dict.fromkeys(map(Path, (sys.base_prefix, sys.prefix)))
    python = [root / name for root in roots for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
    wanted = [*map(Path, _SYSTEM), *python, *_user_packages(), _PACKAGE]
    command, mounted = [shutil.which("bwrap") or "bwrap", *_ISOLATION], list[Path]()
    for path in filter(Path.exists, wanted):
        # Each folder is mounted once, at its real place, so that one mask covers all ways to it.
        for place in dict.fromkeys((real := path.resolve(), path)):
            if not any(map(place.is_relative_to, mounted)):
                command += ["--ro-bind" if place == real else "--symlink", str(real), str(place)]
                mounted.append(place)
    command += ["--proc", "/proc", "--dev", "/dev", *_emptied([_PACKAGE / "worlds"]), *more]
    return [*command, *(word for own in ("/proc", "/dev", "/") for word in ("--remount-ro", own))]


def _emptied(folders: Sequence[Path]) -> list[str]:
    return [word for own in map(str, folders) for word in ("--tmpfs", own, "--remount-ro", own)]


def _user_packages() -> list[Path]:
    return [Path(site.getusersitepackages())] if site.ENABLE_USER_SITE else []
