"""The entries of a job's matrix, with the most ordinary one first."""

import re
from collections.abc import Mapping
from itertools import islice, product
from typing import Any

from runner.base.yamlfile import mapping, sequence

_MAX_ENTRIES = 256
"""GitHub's own limit."""

OTHER_SYSTEM = re.compile(
    r"(?i)windows|\bwin(\d\d)?\b|mac-?os|\bmac\b|osx|darwin|bsd|android|\bios\b|msvc|mingw"
)
_UNUSUAL = re.compile(
    r"(?i)pypy|graal|nightly|beta|alpha|canary|\brc\b|-ea\b|\bdev\b|\b(main|master|tip|head|next|pre)\b|\dt$"
    r"|\barm|aarch|i[36]86|s390|ppc|powerpc|riscv|mips|wasm|musl|\bx86$|m32|[amt]san\b|ubsan|sanitiz|valgrind"
    r"|\bmin(imal|imum)?\b|lowest|oldest|msrv|pinned|clang|oracle|mssql|sqlserver|cockroach|mariadb|e2e|lint"
    r"|docs|typing"
)
_TRIAL = re.compile(r"(?i)experimental|allow.?fail|continue|cross|target")
# The newest version that is sure to have its packages built. A newer one is taken where there is no other.
_CEILINGS = {"py": (3, 13), "node": (24,), "java": (21,), "jdk": (21,)}


def entries(matrix: Mapping[str, Any]) -> list[dict[str, Any]]:
    """By GitHub's rules for `exclude` and `include`. No matrix gives one empty entry."""
    axes = {key: sequence(values) for key, values in matrix.items() if key not in ("include", "exclude")}
    ranked = [sorted(values, key=lambda value: _cost({key: value})) for key, values in axes.items()]
    excluded = [mapping(one) for one in sequence(matrix.get("exclude"))[:_MAX_ENTRIES]]
    combined = [
        entry
        for entry in (
            dict(zip(axes, values, strict=True)) for values in islice(product(*ranked), _MAX_ENTRIES)
        )
        if entry and not any(one and _fits(one, entry) for one in excluded)
    ]
    added = []
    for more in map(mapping, sequence(matrix.get("include"))[:_MAX_ENTRIES]):
        fitting = [entry for entry in combined if all(entry[k] == v for k, v in more.items() if k in axes)]
        for entry in fitting:
            entry.update(more)
        added += [] if fitting else [more]
    return sorted([*combined, *added], key=_cost) or [{}]


def _fits(wanted: Any, value: Any) -> bool:
    if isinstance(wanted, dict):
        return all(_fits(one, mapping(value).get(key)) for key, one in wanted.items())
    return bool(wanted == value)


def _cost(entry: Mapping[str, Any]) -> tuple[int, list[int]]:
    """How unusual it is, and then how old its versions are. Among equals, the first in the file wins."""
    oddness, age = 0, []
    for key, value in _flat(entry):
        oddness += 100 * bool(OTHER_SYSTEM.search(value)) + 10 * bool(_UNUSUAL.search(value))
        oddness += 10 * bool(_TRIAL.search(key) and value not in ("", "false")) + ("mysql" in value.lower())
        oddness += value == "true"  # A flag turns further steps on.
        if number := re.fullmatch(r"v?(\d{1,4})(?:\.(\d{1,4}))?(\.[\dx]+)?", value):
            version = (int(number[1]), int(number[2] or 0))
            ceiling = next((most for name, most in _CEILINGS.items() if name in key.lower()), None)
            oddness += 2 * bool(ceiling and version[: len(ceiling)] > ceiling)
            oddness += "node" in key.lower() and version[0] % 2
            age += [-part for part in version] if ceiling or re.search(r"(?i)version|^go|rust", key) else []
        elif value == "stable":
            age += [-9999, 0]
    return oddness, age or [0]


def _flat(entry: Mapping[str, Any]) -> list[tuple[str, str]]:
    inner = [pair for value in entry.values() if isinstance(value, dict) for pair in value.items()]
    return [(key, value[:200]) for key, value in [*entry.items(), *inner][:40] if isinstance(value, str)]
