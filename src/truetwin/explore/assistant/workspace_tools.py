"""The tools for files and for Python. Even a read happens in the sandbox, where links are safe."""

from collections.abc import Callable

from pydantic import NonNegativeInt

from truetwin.explore.assistant.client import SandboxClient
from truetwin.explore.assistant.sandbox import Sandbox


class WorkspaceTools:
    """The docstrings of the methods in `functions` are what a language model reads."""

    def __init__(self, sandbox: Sandbox, link: SandboxClient) -> None:
        self._sandbox, self._link = sandbox, link

    def functions(self) -> list[Callable[..., str]]:
        """Return the tools."""
        return [self.run_python, self.read_file, self.write_file]

    def run_python(self, code: str) -> str:
        """Run Python in the workspace, and return what it prints and its last expression. Variables
        last between calls. With a world open, `bench` holds its recordings and your model, and the
        names of truetwin.explore are imported. It costs no step, and cannot act in the world."""
        return self._link.ask("python", code).printed or "Done. It printed nothing."

    def read_file(self, path: str = ".", start: NonNegativeInt = 0) -> str:
        """Read a page of a text file in the workspace from character `start`, or list a folder."""
        return str(self._link.ask("read", self._sandbox.inside(path), start).value)

    def write_file(self, path: str, text: str) -> str:
        """Write a whole text file in the workspace, such as a mechanism or your notes."""
        self._link.ask("write", self._sandbox.inside(path), text)
        return f"Wrote {path}."
