"""What `covey policy check` can find."""

from dataclasses import dataclass
from typing import Any, Literal

Severity = Literal["low", "medium", "high"]
SEVERITIES: tuple[Severity, ...] = ("low", "medium", "high")


@dataclass(frozen=True)
class Kind:
    severity: Severity
    title: str
    remedy: str


KINDS = {
    "wildcard-public-suffix": Kind(
        "high", "A wildcard over a public suffix", "List the hosts that the run needs."
    ),
    "wildcard-shared-hosting": Kind(
        "high", "A wildcard over shared hosting", "List your own names on that service."
    ),
    "secret-in-env": Kind(
        "high",
        "A literal secret in env",
        "Remove it, and rotate it: every run under this policy could read it.",
    ),
    "shared-home-full-harness": Kind(
        "high",
        "A shared home with a full harness",
        'Set home = "private", or keep this for repositories you trust.',
    ),
    "upload-host": Kind(
        "medium",
        "A host that accepts uploads",
        "Add `read_only = true`, or accept that the checkout can leave.",
    ),
    "writable-index": Kind(
        "medium",
        "A package index that is not read-only",
        "Add `read_only = true` to the entry, or write the policy anew with `covey init --force`.",
    ),
    "private-range": Kind(
        "medium",
        "A way into a private network",
        "Keep it to one host and port that needs no trust in its callers.",
    ),
    "provider-tool": Kind(
        "medium", "A way out through the model's provider", "Remove it from models.provider_tools."
    ),
    "writing-credential": Kind(
        "medium", "A credential that a run can write with", "Remove `methods`, or give its token few rights."
    ),
    "waived-approval": Kind("medium", "A push that nobody is asked about", "Remove this from [approvals]."),
    "no-budget": Kind("medium", "No budget", "Add `usd = 10` under [budget]."),
    "free-model": Kind("medium", "A model that no budget limits", "Give it the price that you pay."),
    "unmatched-guard": Kind(
        "medium", "A guard that can match no action", "Correct it. `covey policy show` lists the actions."
    ),
    "shadowed-rule": Kind("low", "A rule that another one always overrides", "Remove one of the two."),
    "idle-rule": Kind("low", "A rule or a variable that has no effect", "Correct or remove it."),
    "unguarded-ci": Kind(
        "low", "Commits to CI configuration need no approval", 'Add `extends = "default"` below `version`.'
    ),
    "exceeds-ceiling": Kind("high", "A policy that is wider than the ceiling", "No task starts under it."),
    "invalid-policy": Kind("high", "A policy that cannot be loaded", "Correct the file."),
}


@dataclass(frozen=True)
class Finding:
    id: str
    origin: str
    """FILE:LINE."""
    message: str

    @property
    def kind(self) -> Kind:
        return KINDS[self.id]

    def reaches(self, severity: Severity) -> bool:
        return SEVERITIES.index(self.kind.severity) >= SEVERITIES.index(severity)

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "severity": self.kind.severity,
            **place(self.origin),
            "message": self.message,
            "remedy": self.kind.remedy,
        }


def place(origin: str) -> dict[str, Any]:
    file, _, line = origin.rpartition(":")
    return {"file": file, "line": int(line)} if line.isdigit() else {"file": origin or None, "line": None}
