"""LeRobot datasets on the Hugging Face Hub, by an address such as hf://owner/name."""

import contextlib
import glob
import posixpath
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from truetwin.core import storage
from truetwin.core.extras import needing
from truetwin.errors import LogError, VideoError, first_line
from truetwin.logs.footage import DatasetFiles, cause_of
from truetwin.logs.formats.lerobot.layout import INFO, VERSIONS
from truetwin.logs.formats.lerobot.reader import is_dataset, read_lerobot
from truetwin.logs.formats.options import ReadOptions
from truetwin.logs.raw import Finding, RawLog

MAX_BYTES = 20 * 1024 * storage.MIB
"""Of Parquet files. Only a dataset that keeps its camera frames inside them comes near."""

_WANTED = (INFO, "data/*.parquet")  # Here * also matches across folders.
# LeRobot loads the tag of its format's version, and main only if there is no such tag.
_REVISIONS = (*reversed(VERSIONS), "main")
# A pathlib.Path leaves only one of the two slashes.
_SCHEME = re.compile(r"hf:/", re.IGNORECASE)
_ADDRESS = re.compile(
    r"(?i:hf)://?(?:datasets/)?(?P<repo>(?!datasets/)\w[\w.-]{0,95}/\w[\w.-]{0,95})"
    r"(?:(?P<mark>[@/])(?P<rest>[^@\\]{1,400}?))?/?",
    re.ASCII,
)
_WEB_PAGE = re.compile(r"https?://?(?:www\.)?(?:huggingface|hf)\.co/", re.IGNORECASE)
_DATASET_PAGE = re.compile(r"\.co/datasets/(?P<repo>[\w.-]+/[\w.-]+)(?:/tree/(?P<rest>[^?#]+))?")


class _Place(NamedTuple):
    repo: str
    revision: str
    subfolder: str  # empty for the top of the repository


@dataclass(frozen=True)
class _HubFiles(DatasetFiles):
    """A dataset's folder in the Hub's cache, which gains each file when it is first needed."""

    address: str
    place: _Place  # at the commit that the tables came from, though its branch may move on

    def shown(self, name: str) -> str:
        return posixpath.join(self.address, name)

    def tables(self, part: str) -> list[str]:
        try:
            with self._downloading(part):
                _snapshot(self.place, cached=False, wanted=[f"{part}/*.parquet"])
        except VideoError:
            if not super().tables(part):
                raise
        return super().tables(part)

    def fetch(self, name: str) -> None:
        from huggingface_hub import hf_hub_download

        repo, commit, subfolder = self.place
        with self._downloading(name):
            path = posixpath.join(subfolder, name)
            hf_hub_download(repo, path, repo_type="dataset", revision=commit)

    @contextlib.contextmanager
    def _downloading(self, name: str) -> Iterator[None]:
        from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

        shown = self.shown(name)
        try:
            yield
        except RemoteEntryNotFoundError as error:
            raise VideoError(f"{shown} is missing.") from error
        except Exception as error:
            cause = cause_of(error)
            if _refusal(self.address, error):
                cause = "the Hub refuses access; log in with `hf auth login` or set HF_TOKEN"
            elif isinstance(error, LocalEntryNotFoundError):
                cause = "it is not in the cache, and the Hub cannot be reached"
            raise VideoError(f"Cannot fetch {shown}: {cause}.") from error


def is_address(location: str) -> bool:
    """Tell whether a location is meant for the Hub, even if it is malformed."""
    return bool(_SCHEME.match(location) or _WEB_PAGE.match(location))


def read_hub(address: str, options: ReadOptions) -> RawLog:
    """Fetch a dataset's description and tables into the Hub's cache, and read them."""
    folder, place, findings = fetch(address)
    commit = folder.parts[-1 - len(Path(place.subfolder).parts)]  # The cache names it so.
    files = _HubFiles(folder.absolute(), address.rstrip("/"), place._replace(revision=commit))

    def addressed(text: str) -> str:
        return text.replace(str(folder), address.rstrip("/"))

    def shown(finding: Finding) -> Finding:
        return replace(finding, message=addressed(finding.message))

    try:
        log = read_lerobot(folder, options, files)
    except LogError as error:
        raise LogError(addressed(str(error))) from error
    return replace(
        log,
        source=address,
        findings=(*findings, *map(shown, log.findings)),
        skipped={number: shown(finding) for number, finding in log.skipped.items()},
    )


def fetch(address: str) -> tuple[Path, _Place, list[Finding]]:
    """Return the folder in the Hub's cache that has the dataset's description and tables."""
    places = _places(address)
    with needing("hub", f"Reading {address}", LogError):
        import huggingface_hub  # noqa: F401

    # The client's HTTP library, and so the base of its errors, differs between its versions.
    try:
        place = _first_on_hub(address, places)
        return _snapshot(place, cached=False), place, []
    except LogError:
        raise
    except Exception as error:
        if refusal := _refusal(address, error):
            raise refusal from error
        cause = first_line(error).rstrip(".")
    for place in places:
        with contextlib.suppress(Exception):
            if is_dataset(folder := _snapshot(place, cached=True)):
                message = (
                    f"The Hub cannot be reached, so {address} is read from the cache and may be"
                    " old."
                )
                return folder, place, [Finding("cached_copy", message)]
    raise LogError(
        f"Cannot fetch {address}, and there is no whole copy in the cache: {cause}. Check the"
        " network and HF_HUB_OFFLINE, or pass a folder that holds the dataset."
    )


def _places(address: str) -> list[_Place]:
    """Return what an address may mean, in the order in which to look."""
    if _WEB_PAGE.match(address):
        raise LogError(f"{address} is a web page. Write {_address_of_page(address)} instead.")
    match = _ADDRESS.fullmatch(address)
    if match is None:
        raise _malformed(address)
    parts = [unquote(part) for part in (match["rest"] or "").split("/")]
    if match["rest"] and {"", ".", ".."} & set("/".join(parts).split("/")):
        raise _malformed(address)
    if match["mark"] != "@":
        return [_Place(match["repo"], revision, "/".join(parts)) for revision in _REVISIONS]
    # A revision may have slashes too, as refs/pr/1 does.
    return [
        _Place(match["repo"], "/".join(parts[:end]), "/".join(parts[end:]))
        for end in range(1, len(parts) + 1)
    ]


def _address_of_page(url: str) -> str:
    if not (match := _DATASET_PAGE.search(url)):
        return "hf://owner/name"
    return f"hf://{match['repo']}" + (f"@{match['rest'].rstrip('/')}" if match["rest"] else "")


def _first_on_hub(address: str, places: list[_Place]) -> _Place:
    from huggingface_hub.errors import RevisionNotFoundError

    for place in places:
        with contextlib.suppress(RevisionNotFoundError):
            _check_listing(address, place)
            return place
    tried = " or ".join(repr(place.revision) for place in places)
    raise LogError(f"{address} has no branch, tag or commit {tried}.")


def _check_listing(address: str, place: _Place) -> None:
    from huggingface_hub import HfApi
    from huggingface_hub.errors import RemoteEntryNotFoundError

    data = posixpath.join(place.subfolder, "data")
    listing = HfApi().list_repo_tree(
        place.repo, data, recursive=True, revision=place.revision, repo_type="dataset"
    )
    try:
        sizes = [getattr(file, "size", 0) for file in listing if file.path.endswith(".parquet")]
    except RemoteEntryNotFoundError:
        sizes = []
    if not sizes:
        raise LogError(
            f"{address} is not a LeRobot dataset: at {place.revision}, it has no Parquet file under"
            f" {data}/. Name another revision or folder as hf://{place.repo}@revision/folder."
        )
    if sum(sizes) > MAX_BYTES:
        raise LogError(
            f"{address} has {sum(sizes) / 2**30:,.0f} GiB of Parquet files; the limit is"
            f" {MAX_BYTES / 2**30:.0f} GiB. Fetch some with `hf download`, and pass their folder."
        )


def _snapshot(place: _Place, cached: bool, wanted: Sequence[str] = _WANTED) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        """Drawn on stderr, and only on a terminal."""

        def __init__(self, *arguments: Any, **settings: Any) -> None:
            settings["disable"] = settings.get("disable") or not sys.stderr.isatty()
            super().__init__(*arguments, **settings)  # type: ignore[no-untyped-call]

    folder = snapshot_download(
        place.repo,
        repo_type="dataset",
        revision=place.revision,
        allow_patterns=[posixpath.join(glob.escape(place.subfolder), name) for name in wanted],
        local_files_only=cached,
        tqdm_class=Bar,
    )
    return Path(folder, place.subfolder)


def _refusal(address: str, error: Exception) -> LogError | None:
    """Explain an answer of the Hub that trying again would not change."""
    from huggingface_hub import errors

    login = "log in with `hf auth login` or set HF_TOKEN"
    for cause in (error, error.__cause__):  # A refused file comes wrapped in a cache miss.
        if isinstance(cause, errors.HFValidationError):
            return _malformed(address)
        if isinstance(cause, errors.GatedRepoError):
            return LogError(f"{address} is gated. Ask for access on its page, then {login}.")
        if isinstance(cause, errors.RepositoryNotFoundError):
            return LogError(
                f"There is no dataset {address}, or it is private. Check the name; if it is"
                f" private, {login}."
            )
        if isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code in (401, 403):
            return LogError(f"The Hub refuses access to {address}. Check your token: {login}.")
    return None


def _malformed(address: str) -> LogError:
    return LogError(
        f"{address} is not the address of a dataset. Write hf://owner/name, or"
        " hf://owner/name@revision for a branch, tag or commit. A /subfolder may follow either."
    )
