"""Numbers, times and statuses, as people read them."""

import json
import re
from datetime import datetime
from typing import Any, Literal

Tone = Literal["good", "live", "warn", "bad", "quiet"]

_TONES: dict[Tone, tuple[str, ...]] = {
    "good": ("done", "ok", "allow", "allowed", "approved", "used"),
    "live": ("running", "waiting"),
    "warn": ("blocked", "escalated", "pending", "approve", "quiet", "stalled"),
    "quiet": ("queued", "expired", "closed"),
}


def tone(status: str) -> Tone:
    """Anything unknown is bad, so a new kind of failure never looks green or running."""
    return next((tone for tone, statuses in _TONES.items() if status in statuses), "bad")


def label(status: str) -> str:
    return status.replace("_", " ")


def usd(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def moment(at: float) -> str:
    """In the host's time zone."""
    return f"{datetime.fromtimestamp(at).astimezone():%Y-%m-%d %H:%M %Z}"


def when(at: float) -> str:
    """Short, for a conversation. `moment` has the year and the time zone."""
    then = datetime.fromtimestamp(at)
    return f"{then:%b} {then.day}, {then:%H:%M}"


def clock(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%H:%M:%S}"


def age(seconds: float) -> str:
    """Roughly, in one unit."""
    unit, size = next((one for one in (("d", 86400), ("h", 3600), ("m", 60)) if seconds >= one[1]), ("s", 1))
    return f"{max(0, int(seconds // size))}{unit}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def headline(text: str, width: int = 200) -> str:
    """The first line, with a mark where there is more."""
    first, _, rest = text.strip().partition("\n")
    first = first.rstrip()
    return first[: width - 1] + "…" if len(first) > width else first + " …" * bool(rest)


def clipped(text: str, most: int) -> str:
    """The start and the end of a long text: errors tend to come last."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def without_retry(cause: str) -> str:
    """For a task that goes on by itself, so that nobody is told to try again."""
    return " ".join(one for one in re.split(r"(?<=\.)\s+", cause) if "try again" not in one.lower())
