"""Renders templates so that whatever went into them stays text."""

import secrets
import time
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from runner.base.text import duration, printable
from runner.store.approval_context import needs_for, summary_for
from runner.store.checkout_work import last_pushed_from
from runner.timeline import words
from runner.timeline.approval_cards import earlier_denial, progress_of, why_again
from runner.timeline.checks import checkout_name, earlier_checks, groups, tally, verdict, verdict_tone
from runner.timeline.conversation import name_of
from runner.timeline.diffs.colours import colouring_for
from runner.timeline.diffs.paging import excerpt
from runner.timeline.diffs.rows import visible
from runner.timeline.markdown import markdown, ticks
from runner.version import VERSION
from runner.views.topics import topic_url
from runner.views.waits import request_noun

_HERE = Path(__file__).parent
STYLESHEET = _HERE / "static" / "style.css"
ICON = _HERE / "static" / "icon.svg"
_PAGE_COLOUR_SECONDS = 1
_FILE_COLOUR_SECONDS = 20


class Templates:
    def __init__(self, *more: Path) -> None:
        self._environment = Environment(
            loader=FileSystemLoader([_HERE / "templates", *more]),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        for function in (
            words.tone,
            words.label,
            words.usd,
            duration,
            words.moment,
            words.clock,
            words.count,
            words.headline,
            words.clipped,
            excerpt,
            visible,
            words.when,
            checkout_name,
            earlier_checks,
            groups,
            tally,
            verdict,
            verdict_tone,
            name_of,
            markdown,
            earlier_denial,
            needs_for,
            summary_for,
            last_pushed_from,
            progress_of,
            why_again,
            ticks,
            topic_url,
            request_noun,
            words.as_text,
        ):
            self._environment.filters[function.__name__] = function
        self._environment.globals.update(
            version=VERSION, now=time.time, form_key=lambda: secrets.token_hex(16)
        )

    def render(self, template: str, **values: Any) -> str:
        """Autoescaping deals with markup. Control characters, bidi overrides and lone surrogates go here."""
        with colouring_for(_PAGE_COLOUR_SECONDS if values.get("served") else _FILE_COLOUR_SECONDS):
            return printable(self._environment.get_template(template).render(values))
