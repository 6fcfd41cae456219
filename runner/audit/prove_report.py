"""The report of `covey policy prove`."""

import re
from dataclasses import asdict, dataclass
from typing import Any

from runner.audit.prove_checks import ProofRow
from runner.base.text import one_line

NOT_CHECKED = "Not checked: reaching listed hosts, the time limit, the budget, guards and harness modes."


@dataclass(frozen=True)
class Proof:
    policy: str
    policy_digest: str
    image_id: str
    engine: str
    engine_version: str
    kernel: str
    runner_version: str
    at: str
    rows: tuple[ProofRow, ...]
    selinux: str = ""

    @property
    def ok(self) -> bool:
        return bool(self.rows) and all(row.ok for row in self.rows)

    @property
    def verdict(self) -> str:
        failed = sum(not row.ok for row in self.rows)
        return (
            f"All {len(self.rows)} checks hold."
            if self.ok
            else f"{failed} of {len(self.rows)} checks FAILED."
        )

    @property
    def facts(self) -> dict[str, str]:
        """What was proved, on what, and when."""
        return {
            "policy": self.policy,
            "digest": self.policy_digest,
            "image": self.image_id,
            "engine": " on Linux ".join(filter(None, (f"{self.engine} {self.engine_version}", self.kernel))),
            **({"SELinux": self.selinux} if self.selinux else {}),
            "runner": f"covey-runner {self.runner_version}",
            "time": self.at,
        }

    def as_json(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self)}

    def as_markdown(self) -> str:
        lines = ["# Sandbox proof", "", f"**{self.verdict}**", ""]
        lines += [f"- {name}: {_escaped(value)}" for name, value in self.facts.items()]
        lines += ["", "| result | run | claim | evidence |", "|---|---|---|---|"]
        for row in self.rows:
            result = "ok" if row.ok else "**FAILED**"
            lines.append(f"| {result} | {row.run} | {row.claim} | {_escaped(row.evidence)} |")
        return "\n".join([*lines, "", NOT_CHECKED])


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~!]", r"\\\g<0>", one_line(text, 500))
