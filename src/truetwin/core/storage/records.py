"""State and check a stored file's format and version, and check its content with pydantic."""

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from truetwin.core.storage.reading import RESTORE
from truetwin.errors import TruetwinError

Model = TypeVar("Model", bound=BaseModel)
Content = dict[str, Any]

# By the end of a key. A value out of range is often in another unit.
_UNITS = {"_m": "metres", "_kg": "kilograms", "_xyyaw": "metres, metres and radians"}


class Record(BaseModel):
    """Plain data that is checked when it is read. An unknown key is usually a typo."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class FileFormat:
    """A kind of stored file, whose content begins with its "format" and "version"."""

    name: str  # such as "truetwin.twin"
    version: int
    error: type[TruetwinError]
    # By version: takes the content from that version to the next.
    migrations: Mapping[int, Callable[[Content], Content]] = field(default_factory=dict)
    advice: str = ""  # for someone who names a file of another format

    @property
    def head(self) -> Content:
        """The first two fields."""
        return {"format": self.name, "version": self.version}

    def upgraded(self, content: Any, file: Path) -> Content:
        """Return a file's content in the current version. Refuse another format, or a later one."""
        if not isinstance(content, dict) or content.get("format") != self.name:
            noun = self.name.removeprefix("truetwin.")
            cause = f'its "format" is not "{self.name}"'
            raise self.error(f"{file} is not a {noun}: {cause}. {self.advice}".rstrip())
        for old, migrate in sorted(self.migrations.items()):
            if str(content.get("version")) == str(old):
                content = migrate(content) | {"version": old + 1}
        check_version(content.get("version"), self.version, file, self.error)
        return dict(content)


def check_version(found: object, version: int, file: Path, error: type[TruetwinError]) -> None:
    """Refuse another version. Call it first: a later one has keys that are unknown here."""
    if str(found) != str(version):
        raise error(
            f"{file} has format version {str(found)[:20]}, and this truetwin reads version"
            f" {version}. Upgrade truetwin, or restore the file."
        )


def validated(
    model: type[Model],
    content: Any,
    file: Path | str,
    error: type[TruetwinError],
    fix: str = RESTORE,
) -> Model:
    """Return the content of a file that truetwin wrote as a `model`, or say where it is damaged."""
    try:
        return model.model_validate(content)
    except ValidationError as cause:
        at = " at" if cause.errors()[0]["loc"] else ":"
        raise error(f"{file} is damaged{at} {explain(cause, model)} {fix}".rstrip()) from cause


def explain(error: ValidationError, model: type[BaseModel] | None = None) -> str:
    """Say "place: cause." of the first wrong value. The `model` lets it suggest a key."""
    # A misspelt key is also a missing one, and the misspelling says more.
    first = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    place = ".".join(str(part)[:60] for part in first["loc"] if part != "[key]")
    if first["type"] == "extra_forbidden":
        key = str(first["loc"][-1])
        near = difflib.get_close_matches(key, _keys(model) - {key}, 1) if model else []
        cause = "there is no such key here." + (f" Is it {near[0]}?" if near else "")
    elif first["type"] == "missing":
        cause = "it is missing."
    elif first["type"] == "value_error":
        cause = first["msg"].removeprefix("Value error, ").rstrip(".") + "."
    else:
        wanted = first["msg"].replace("Input", "it").replace("a valid tuple", "a list")
        cause = f"{wanted[0].lower()}{wanted[1:]}, not {str(first['input'])[:40]}."
        for ending, unit in _UNITS.items():
            if first["type"].startswith(("less", "greater")) and place.rstrip(".012").endswith(
                ending
            ):
                cause += f" It is in {unit}."
    return f"{place}: {cause}" if place else cause


def _keys(model: type[BaseModel]) -> set[str]:
    """Return the keys of a model, and of those within it."""
    schema = model.model_json_schema()
    parts = schema, *schema.get("$defs", {}).values()
    return {key for part in parts for key in part.get("properties", ())}
