"""Results that need not be found again: a target branch's for all tasks, and a change's in its checkout."""

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from runner.base.errors import DamagedError
from runner.base.stored import read_record, write_record
from runner.checkout.core.layout import Checkout
from runner.checks.trial import Trial
from runner.environments.snapshots import Snapshot
from runner.reports.probes import probe_files
from runner.reports.report import Report
from runner.runs.steps import Prepared
from runner.store.check import Check
from runner.store.events.event import from_data

_KEPT = ("tests", "repeats", "faults", "stand_ins")
_CONFIRMED_SECONDS = 24 * 3600
"""A failure may come from an outage, so the run that confirms it is made again after this long."""


def key_of(ready: Prepared, base_tree: str) -> str:
    """All that a result depends on, other than the tree that is tried."""
    probes = hashlib.sha256(b"".join(content for _, content in sorted(probe_files().items()))).hexdigest()
    image = ready.task.backend.image(ready.around.image or ready.task.settings.image).id
    inputs = [
        ready.checkout.url,
        base_tree,
        ready.environment.facts,
        ready.spec.policy.digest,
        image,
        ready.identity,
        probes,
    ]
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class KnownTarget:
    """One run of the target branch. It is a snapshot, so `covey gc` removes it with the others."""

    snapshot: Snapshot
    expires: bool

    @classmethod
    def of(cls, checkout: Checkout, key: str, *, second: bool = False) -> "KnownTarget":
        return cls(Snapshot.of(checkout.state, "tests", key, second), expires=second)

    def read(self) -> Trial | None:
        record = self.snapshot.use()
        if record is None or (self.expires and time.time() - record["at"] > _CONFIRMED_SECONDS):
            return None
        report = Report(set(record["runners"]), **{name: record[name] for name in _KEPT})
        return Trial("exited", report, record["exit_code"], record["output"])

    def keep(self, trial: Trial) -> None:
        """The caller holds the snapshot's lock."""
        if trial.ending == "exited":
            report = trial.report
            told = {"runners": sorted(report.runners), **{name: getattr(report, name) for name in _KEPT}}
            self.snapshot.finish(
                {**told, "exit_code": trial.exit_code, "output": trial.output, "at": time.time()}
            )


@dataclass(frozen=True)
class KnownChange:
    """The latest check of one tree of a checkout, whichever task made it."""

    checkout: Checkout
    tree: str
    key: str

    def read(self, commit: str) -> Check | None:
        with suppress(DamagedError):
            record = read_record(self.checkout.store / "checks" / f"{self.tree}.json", key=str, check=dict)
            if record and record["key"] == self.key:
                check = replace(from_data(Check, record["check"], str), checkout=str(self.checkout.path))
                holds = check.verdict != "not_run" and (check.commit == commit or not record["read_commit"])
                return check if holds else None
        return None

    def keep(self, check: Check, read_commit: bool) -> None:
        record = {"key": self.key, "check": asdict(check), "read_commit": read_commit}
        write_record(self.checkout.store / "checks" / f"{self.tree}.json", record)
