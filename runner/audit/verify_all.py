"""Holds a state directory against its receipts, and the receipts against each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from runner.audit.verify import Verdict, public_keys, read_verified
from runner.base.errors import UsageError
from runner.base.state import StateDir
from runner.store import jsonl
from runner.store.events import task as events
from runner.store.receipts.chain import Chain, Head
from runner.store.receipts.envelope import RECEIPT, ROTATION, Json, NotValid, Verified
from runner.store.receipts.sealing import diff_digests, prefix_digests
from runner.store.receipts.signed_lines import lines_of
from runner.store.receipts.vouched import receipt_in
from runner.store.task_record import TaskRecord
from runner.store.task_state import LIVE
from runner.store.tasks import TaskStore

_UNSIGNED_IN_OLD_RECORDS = frozenset(
    kind.TYPE
    for kind in (
        *(events.ApprovalDecided, events.QuestionAnswered, events.ReplySent, events.ResumeRequested),
        *(events.LimitsChanged, events.StopRequested, events.TaskHeld, events.Notice),
    )
)
"""What release 0.1.0 logged after a task's last receipt."""

_NO_RECEIPT = "holds no receipt, so nothing was compared."
_UNSEALED = "has ended, and that has no receipt."

Keys = Sequence[Ed25519PublicKey]


def verify_state(state: StateDir, key_files: Sequence[Path] = ()) -> Verdict:
    chain = Chain(state)
    head, numbers, tasks = chain.stored_head(), chain.numbers(), TaskStore(state).ids()
    if not (head or numbers):
        return Verdict([f"{state.root} {_NO_RECEIPT} Check COVEY_STATE_DIR."])
    try:
        keys = public_keys(key_files) if key_files else chain.keys.all_public()
    except (NotValid, UsageError) as error:
        return Verdict([str(error)])
    links = _Links(chain, keys)
    for number in numbers:
        links.read(number)
    problems = [*links.problems, *links.gaps(set(numbers)), *links.against(head)]
    unsealed = []
    for task in sorted({*tasks, *links.of_task}):
        record = TaskRecord(state, task)
        if task in links.removed:
            unsealed += [task] * record.dir.exists()
        elif links.of_task[task] and not record.dir.exists():
            problems.append(f"Task {task} is missing, and `covey gc` did not remove it.")
        else:
            found, is_whole = _compare(record, links)
            problems += found
            unsealed += [task] * (not found and not is_whole)
    facts = {
        "receipts": len(numbers),
        "last": links.all[max(links.all)]["digest"] if links.all else None,
        "unsealed": unsealed,
        "unvouched": [task for task, rests in links.of_task.items() if rests and rests[-1].get("unvouched")],
        "removed": sorted(links.removed),
        "new_keys": links.new_keys,
    }
    return Verdict(problems, facts)


def lacks_only_receipts(verdict: Verdict) -> bool:
    """Whether nothing is wrong but what a runner that was cut off has left undone."""
    return all(_NO_RECEIPT in problem or _UNSEALED in problem for problem in verdict.problems)


class _Links:
    """What the chain says, read from its start."""

    def __init__(self, chain: Chain, keys: Keys) -> None:
        self.chain, self.keys = chain, keys
        self.problems: list[str] = []
        self.all: dict[int, Json] = {}
        self.of_task: defaultdict[str, list[Json]] = defaultdict(list)
        self.removed: set[str] = set()
        self.new_keys: list[str] = []
        self.seen: set[int] = set()
        self._signers: frozenset[str] = frozenset()

    def read(self, number: int) -> None:
        self.seen.add(number)
        try:
            self._add(number, read_verified(self.chain.path(number), self.keys))
        except (NotValid, UsageError) as error:
            self.problems.append(f"{self.chain.path(number)}: {error}")
        except (LookupError, TypeError):
            self.problems.append(f"{self.chain.path(number)} is signed, but is no link of the chain.")

    def _add(self, number: int, link: Verified) -> None:
        kind, said = link.statement["predicateType"], link.statement["predicate"]
        if said["number"] != number:
            raise NotValid(f"It holds receipt {said['number']}.")
        self.all[number] = {"digest": link.digest, "previous": said["previous"]}
        if kind == ROTATION:
            self._signers = frozenset({link.statement["subject"][0]["digest"]["sha256"]})
            by_old = "signed" if said["replaces"] in link.signers else "not signed"
            self.new_keys.append(f"receipt {number} ({by_old} by the old key)")
        elif kind == RECEIPT:
            is_live = said["task"]["status"] in LIVE
            rests = {**said["rests_on"], "digest": link.digest, "is_live": is_live}
            self.of_task[said["task"]["id"]].append(rests)
        else:
            self.removed.add(said["task"]["id"])
            self.all |= {gone["number"]: gone for gone in said["receipts"]}
        self._signers = self._signers or link.signers
        if not self._signers & link.signers:
            raise NotValid("It is signed by another key than the one that the chain had at that place.")

    def gaps(self, stored: set[int]) -> Iterator[str]:
        for number, link in sorted(self.all.items()):
            if before := self.all.get(number - 1):
                if link["previous"] != before["digest"]:
                    yield f"Receipt {number} follows another receipt {number - 1} than the stored one."
            elif number > 1 and number - 1 not in stored:
                yield f"Receipt {number - 1} is missing, and `covey gc` did not remove it."

    def against(self, head: Head | None) -> Iterator[str]:
        if head is None:
            yield f"{self.chain.head_path} is missing or damaged, so the end of the chain is not known."
        elif head.number not in self.all.keys() | self.seen:
            yield f"Receipt {head.number} is missing, though {self.chain.head_path} names it as the last."
        elif head.number in self.all and self.all[head.number]["digest"] != head.digest:
            yield f"Receipt {head.number} is another than {self.chain.head_path} names."


def _compare(record: TaskRecord, links: _Links) -> tuple[list[str], bool]:
    """The problems of one task, and whether all of its record could be compared."""
    with ExitStack() as stack:
        with suppress(OSError):  # A backup may be mounted read-only, and then nothing moves.
            stack.enter_context(record.log.claim())  # It neither starts nor ends meanwhile.
        log = record.log.path.read_bytes() if record.log.path.exists() else b""
        problems = []
        for number, _ in filter(None, map(receipt_in, log.split(b"\n"))):
            if number in links.seen:
                continue
            if not links.chain.path(number).exists():
                problems.append(f"Receipt {number} of task {record.id} is missing.")
            else:  # It was made since the chain was read.
                fresh = _Links(links.chain, links.keys)
                fresh.read(number)
                problems += fresh.problems
                links.of_task[record.id] += fresh.of_task[record.id]
        rests = links.of_task[record.id]
        problems += _against_prefixes(record, rests)
        if problems or not rests or rests[-1]["is_live"]:
            return problems or list(_ending_without_receipt(record)), False
        return _after_the_last_receipt(record, log, rests[-1], links.keys)


def _against_prefixes(record: TaskRecord, rests: list[Json]) -> Iterator[str]:
    for part, path in (("events", record.log.path), ("recording", record.recording_path)):
        sealed = sorted((one[part]["length"], one[part]["sha256"]) for one in rests)
        if list(prefix_digests(path, (length for length, _ in sealed))) != [digest for _, digest in sealed]:
            yield f"{path} was changed or cut after task {record.id} was sealed."


def _ending_without_receipt(record: TaskRecord) -> Iterator[str]:
    with suppress(UsageError):  # A log that says nothing is listed as unsealed.
        if (task := record.fold()).status not in LIVE and not task.is_sealed:
            yield f"Task {task.id} {_UNSEALED} `covey receipt {task.id}` makes one."


def _after_the_last_receipt(record: TaskRecord, log: bytes, last: Json, keys: Keys) -> tuple[list[str], bool]:
    """The task had ended by then. Each later line is signed by itself, up to one that resumes it."""
    is_whole, is_at_work, is_named = True, False, False
    for line in lines_of(log, last["events"]["length"]):
        if jsonl.is_torn(line.text, line.end):
            break
        kind = (jsonl.parse(line.text) or {}).get("type")
        if not is_named and (named := receipt_in(line.text)) and named[1] == last["digest"]:
            is_named = True
        elif line.is_signed(record.id, keys):
            if kind == events.TaskStarted.TYPE:
                return list(_ending_without_receipt(record)), False
            is_at_work |= kind in (events.PushRequested.TYPE, events.RunStarted.TYPE)
        elif "diffs" not in last and isinstance(kind, str) and kind in _UNSIGNED_IN_OLD_RECORDS:
            is_whole = False
        else:
            return [
                f"{record.log.path} has a line that the host did not sign, after its last receipt."
            ], False
    if is_at_work:
        return [], False
    problems = []
    recording = record.recording_path
    if (recording.stat().st_size if recording.exists() else 0) != last["recording"]["length"]:
        problems.append(f"{recording} was added to after task {record.id} was sealed.")
    if "diffs" in last:
        for name in sorted({name for name, _ in diff_digests(record.dir).items() ^ last["diffs"].items()}):
            problems.append(f"{record.dir}/diffs/{name} is not as it was when the task was sealed.")
    return problems, is_whole and is_named
