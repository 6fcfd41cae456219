"""From a task's refused connections, the policy lines that would let them pass. Changes nothing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from runner.policy.egress import DEFAULT_PORTS, egress_line, line_to_add
from runner.policy.tables import Section
from runner.store.events.decisions import Egress
from runner.store.task_record import TaskRecord
from runner.wall.egress.egress_log import OTHERS


@dataclass(frozen=True)
class Refused:
    policy: str
    section: Section
    host: str
    ports: tuple[int, ...]
    count: int
    line: str | None
    """The entry for that section's `egress`, or None where no entry would help."""
    before: str | None
    """The FILE:LINE of a rule that it has to precede."""
    reason: str


def learn(record: TaskRecord) -> list[Refused]:
    """By policy and section, and there the most often refused first."""
    runs = record.fold().runs
    groups: dict[tuple[str, Section, str, str], list[Egress]] = defaultdict(list)
    for event in record.log.read(Egress):
        if not event.allowed and (run := runs.get(event.run)):
            groups[run.policy, run.section, event.host, event.cause or "unlisted"].append(event)
    found = [_refused(*key, refusals) for key, refusals in groups.items()]
    return sorted(found, key=lambda row: (row.policy, row.section, -row.count, row.host))


def _refused(policy: str, section: Section, host: str, cause: str, refusals: Sequence[Egress]) -> Refused:
    ports = tuple(sorted({refusal.port for refusal in refusals}))
    # Other ports are more often those of ssh or a database, which a read-only entry would not serve.
    line, read_only = None, set(ports) <= set(DEFAULT_PORTS)
    if host != OTHERS and cause == "unlisted":
        line = line_to_add(host, ports, read_only=read_only)
    elif host != OTHERS and cause == "private":
        line = egress_line(host, ports, private=True, read_only=read_only)
    count = sum(refusal.count for refusal in refusals)
    first = refusals[0]
    return Refused(policy, section, host, ports, count, line, first.rule if line else None, first.reason)
