"""Where the report of a grade goes, in any world."""

import os
from pathlib import Path

from truetwin.core import storage


def report_output(out: str | os.PathLike[str] | None, force: bool) -> storage.Output | None:
    """Return the report for `--out`, a folder or an .html file, if it can be written."""
    if out is None:
        return None
    file = Path(out) if Path(out).suffix.lower() == ".html" else Path(out) / "report.html"
    return storage.Output(file, "grade report", force)


def publish_report(report: storage.Output, page: str) -> None:
    """Write the page."""
    with report.publish() as draft:
        draft.write_text(page, encoding="utf-8")
