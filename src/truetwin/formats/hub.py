"""LeRobot datasets on the Hugging Face Hub, by an address such as hf://owner/name."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from truetwin import storage
from truetwin.errors import LogError, first_line
from truetwin.extras import needing
from truetwin.formats.lerobot import read_lerobot
from truetwin.formats.options import ReadOptions
from truetwin.logs.raw import Finding, RawLog

MAX_BYTES = 20 * 1024 * storage.MIB
"""Of Parquet files. Only a dataset that keeps its camera frames inside them comes near."""

_WANTED = ["meta/info.json", "data/*.parquet"]  # Here * also matches across folders.
# A pathlib.Path leaves only one of the two slashes.
_SCHEME = re.compile(r"hf:/", re.IGNORECASE)
_ADDRESS = re.compile(
    r"(?i:hf)://?(?:datasets/)?(?P<repo>(?!datasets/)\w[\w.-]{0,95}/\w[\w.-]{0,95})"
    r"(?:@(?P<revision>\w[\w./+-]{0,200}?))?/?",
    re.ASCII,
)


def is_address(location: str) -> bool:
    """Tell whether a location is meant for the Hub, even if it is malformed."""
    return bool(_SCHEME.match(location))


def read_hub(address: str, options: ReadOptions) -> RawLog:
    """Fetch a dataset's description and tables into the Hub's cache, and read them."""
    folder, findings = fetch(address)

    def addressed(text: str) -> str:
        return text.replace(str(folder), address.rstrip("/"))

    def shown(finding: Finding) -> Finding:
        return replace(finding, message=addressed(finding.message))

    try:
        log = read_lerobot(folder, options)
    except LogError as error:
        raise LogError(addressed(str(error))) from error
    return replace(
        log,
        source=address,
        findings=(*findings, *map(shown, log.findings)),
        skipped={number: shown(finding) for number, finding in log.skipped.items()},
    )


def fetch(address: str) -> tuple[Path, list[Finding]]:
    """Return the folder in the Hub's cache that has the dataset's description and tables."""
    match = _ADDRESS.fullmatch(unquote(address))
    if match is None or ".." in match[0]:
        raise _malformed(address)
    return _fetch(address, match["repo"], match["revision"])


def _fetch(address: str, repo: str, revision: str | None) -> tuple[Path, list[Finding]]:
    with needing("hub", f"Reading {address}", LogError):
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        """Drawn on stderr, and only on a terminal."""

        def __init__(self, *arguments: Any, **settings: Any) -> None:
            settings["disable"] = settings.get("disable") or not sys.stderr.isatty()
            super().__init__(*arguments, **settings)  # type: ignore[no-untyped-call]

    def snapshot(cached: bool) -> Path:
        return Path(
            snapshot_download(
                repo,
                repo_type="dataset",
                revision=revision,
                allow_patterns=_WANTED,
                local_files_only=cached,
                tqdm_class=Bar,
            )
        )

    # The client's HTTP library, and so the base of its errors, differs between its versions.
    try:
        _check_listing(address, repo, revision)
        return snapshot(cached=False), []
    except LogError:
        raise
    except Exception as error:
        if refusal := _refusal(address, revision, error):
            raise refusal from error
        cause = first_line(error).rstrip(".")
    try:
        folder = snapshot(cached=True)
    except Exception as error:
        raise LogError(
            f"Cannot fetch {address}, and there is no whole copy in the cache: {cause}. Check the"
            " network and HF_HUB_OFFLINE, or pass a folder that holds the dataset."
        ) from error
    message = f"The Hub cannot be reached, so {address} is read from the cache and may be old."
    return folder, [Finding("cached_copy", message)]


def _check_listing(address: str, repo: str, revision: str | None) -> None:
    from huggingface_hub import HfApi
    from huggingface_hub.errors import RemoteEntryNotFoundError

    listing = HfApi().list_repo_tree(
        repo, "data", recursive=True, revision=revision, repo_type="dataset"
    )
    try:
        sizes = [getattr(file, "size", 0) for file in listing if file.path.endswith(".parquet")]
    except RemoteEntryNotFoundError:
        sizes = []
    if not sizes:
        raise LogError(f"{address} is not a LeRobot dataset: it has no Parquet file under data/.")
    if sum(sizes) > MAX_BYTES:
        raise LogError(
            f"{address} has {sum(sizes) / 2**30:,.0f} GiB of Parquet files; the limit is"
            f" {MAX_BYTES / 2**30:.0f} GiB. Fetch some with `hf download`, and pass their folder."
        )


def _refusal(address: str, revision: str | None, error: Exception) -> LogError | None:
    """Explain an answer of the Hub that trying again would not change."""
    from huggingface_hub import errors

    login = "log in with `hf auth login` or set HF_TOKEN"
    for cause in (error, error.__cause__):  # A refused file comes wrapped in a cache miss.
        if isinstance(cause, errors.HFValidationError):
            return _malformed(address)
        if isinstance(cause, errors.GatedRepoError):
            return LogError(f"{address} is gated. Ask for access on its page, then {login}.")
        if isinstance(cause, errors.RevisionNotFoundError):
            return LogError(f"{address} has no branch, tag or commit {revision or 'main'!r}.")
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
        " hf://owner/name@revision for a branch, tag or commit."
    )
