"""What people tell the host itself: a command as a comment's first line, and a label with a figure."""

import re
from dataclasses import dataclass
from typing import Literal

_AMOUNT = re.compile(r"\$? ?(\d{1,7}(?:[.,]\d\d?)?|\.\d\d?) ?(?:\$|usd|dollars?)?", re.I | re.A)
_COMMAND = re.compile(r"[:,]? (?:please )?(stop|status|budget)\b(.*?)(?:,? please)?[.!?]*", re.I)
_LABEL = re.compile(r"(.+?):+ ?(\$[^:]*|[^:]*\$)")


@dataclass(frozen=True)
class Command:
    verb: Literal["stop", "status", "budget"]
    usd: float | None = None
    """None for a figure that cannot be read."""
    asks_for_work: bool = False


def command_in(text: str, mention: str) -> Command | None:
    """None where the first line says more than a command does, as "stop using floats" does."""
    first, _, rest = text.lstrip("\ufeff").strip().partition("\n")
    first = " ".join(first.split())
    if not first.lower().startswith(mention.lower()):
        return None
    if not (found := _COMMAND.fullmatch(first[len(mention) :])):
        return None
    verb, more = found[1].lower(), found[2]
    if verb == "stop":
        return None if more else Command("stop")
    if verb == "status":
        return None if more else Command("status", asks_for_work=mention.lower() in rest.lower())
    if more[:1] not in ("", " ", ":", "="):
        return None
    figure = re.sub(r"^ ?(?:[:=]|to )? ?", "", more, flags=re.I)
    # Several words that begin with no figure are a sentence about some other budget.
    if re.match(r"[^\W\d]\S* (?!(?:dollars?|usd)$)", figure, re.I):
        return None
    return Command("budget", _amount(figure), asks_for_work=bool(rest.strip()))


def without_figure(label: str) -> str:
    """`agent` for `agent:$5`, in the form in which labels are compared."""
    found = _LABEL.fullmatch(label)
    return (found[1] if found else label).casefold()


def is_label(label: str, wanted: str | None) -> bool:
    return wanted is not None and wanted.casefold() in (label.casefold(), without_figure(label))


def command_of(label: str) -> Command | None:
    found = _LABEL.fullmatch(label)
    return Command("budget", _amount(found[2]), asks_for_work=True) if found else None


def _amount(text: str) -> float | None:
    """Three digits after a comma or a point are refused, since they mean thousands to half the world."""
    found = _AMOUNT.fullmatch(text)
    return (float(found[1].replace(",", ".")) or None) if found else None
