"""Reads JSON that may have any shape: what is not as expected counts as empty."""

from typing import Any

Line = dict[str, Any]


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""
