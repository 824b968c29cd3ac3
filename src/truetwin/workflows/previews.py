"""Commands for real hardware always come with a preview page beside them."""

from collections.abc import Callable
from pathlib import Path

from truetwin import storage
from truetwin.report.preview import MARK

is_preview = storage.marked_by(MARK.encode())

_LARGEST_CSV = 1024 * storage.MIB


def preview_of(path: Path) -> Path:
    """Return where the page goes."""
    return path.with_name(f"{path.name.removesuffix('.csv')}.preview.html")


def check_csv(path: Path, force: bool) -> None:
    """Refuse early what `publish_csv` would refuse."""
    storage.check_output(path, force, _vouched_for_by_its_preview)
    storage.check_output(preview_of(path), force, is_preview)


def publish_csv(
    path: Path, force: bool, write: Callable[[Path], None], render: Callable[[str], str]
) -> None:
    """Write a CSV, and the page that `render` makes given its digest."""
    with (
        storage.publish_file(preview_of(path), force, is_preview) as page,
        storage.publish_file(path, force, _vouched_for_by_its_preview) as draft,
    ):
        write(draft)
        page.write_text(render(storage.digest(draft.read_bytes())), encoding="utf-8")


def _vouched_for_by_its_preview(file: Path) -> list[str]:
    """Recognise our CSV by the digest in its preview. A user's own log can have the same header."""
    if not file.is_file() or file.stat().st_size > _LARGEST_CSV:
        return []
    vouched = storage.marked_by(storage.digest(file.read_bytes()).encode())(preview_of(file))
    return [file.name] if vouched else []
