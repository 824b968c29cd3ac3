"""Where the report of a grade goes, in any world."""

import os
from pathlib import Path

from truetwin import storage
from truetwin.report.grade import MARK

_is_report = storage.marked_by(MARK.encode())


def check_report(out: str | os.PathLike[str] | None, force: bool) -> Path | None:
    """Return the report's file for `--out`, a folder or an .html file, if it can be written."""
    if out is None:
        return None
    report = Path(out) if Path(out).suffix.lower() == ".html" else Path(out) / "report.html"
    storage.check_output(report, force, _is_report)
    return report


def publish_report(report: Path, force: bool, page: str) -> None:
    """Write the page, which carries `report.grade.MARK`."""
    with storage.publish_file(report, force, _is_report) as draft:
        draft.write_text(page, encoding="utf-8")
