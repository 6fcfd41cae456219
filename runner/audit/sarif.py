"""Findings as SARIF 2.1.0, for code scanning."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from runner.audit.findings import KINDS, Finding, place
from runner.version import VERSION

_LEVELS = {"low": "note", "medium": "warning", "high": "error"}
# Code scanning ranks by this number, on the scale of CVSS.
_SCORES = {"low": "2.0", "medium": "5.0", "high": "8.0"}


def sarif(findings: Iterable[Finding], root: Path) -> dict[str, Any]:
    """Files below `root` are named relative to it, as code scanning needs to find them in a repository."""
    rules = [
        {
            "id": name,
            "shortDescription": {"text": kind.title},
            "fullDescription": {"text": f"{kind.title}. {kind.remedy}"},
            "help": {"text": kind.remedy},
            "defaultConfiguration": {"level": _LEVELS[kind.severity]},
            "properties": {"tags": ["security"], "security-severity": _SCORES[kind.severity]},
        }
        for name, kind in KINDS.items()
    ]
    driver = {"name": "covey-runner", "version": VERSION, "rules": rules}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": [_result(finding, root) for finding in findings]}],
    }


def _result(finding: Finding, root: Path) -> dict[str, Any]:
    where = place(finding.origin)
    path = Path(where["file"] or "")
    path = path.relative_to(root) if path.is_relative_to(root) else path
    uri = path.as_uri() if path.is_absolute() else quote(bytes(path))
    location = {"artifactLocation": {"uri": uri}, "region": {"startLine": where["line"] or 1}}
    return {
        "ruleId": finding.id,
        "level": _LEVELS[finding.kind.severity],
        "message": {"text": f"{finding.message} {finding.kind.remedy}"},
        "locations": [{"physicalLocation": location}],
    }
