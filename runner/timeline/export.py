"""The timeline as one HTML file that runs no script and loads nothing."""

import base64
import hashlib
from pathlib import Path

from runner.base.errors import UsageError
from runner.store.task_record import TaskRecord
from runner.timeline.build import build_timeline
from runner.timeline.diffs.tab import changes_tab
from runner.timeline.excerpt import DOCUMENT
from runner.timeline.html import ICON, STYLESHEET, Templates
from runner.timeline.lead import TABS, lead_of
from runner.views.index import TaskIndex


def write_timeline(record: TaskRecord, path: Path) -> None:
    others = sorted(set(STYLESHEET.parent.glob("*.css")) - {STYLESHEET})
    style = "".join(sheet.read_text(encoding="utf-8") for sheet in (STYLESHEET, *others))
    page = Templates().render(
        "task.html",
        served=False,
        tabs=TABS,
        timeline=build_timeline(record, DOCUMENT),
        lead=lead_of(record, TaskIndex(record.state_dir), {}),
        changes=changes_tab(record),
        style=style,
        style_digest=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        icon=base64.b64encode(ICON.read_bytes()).decode(),
    )
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise UsageError(
            f"Cannot write the timeline to {path}: {error.strerror}. Name another file."
        ) from error
