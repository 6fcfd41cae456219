"""Puts a task's timeline together. Statuses, costs and decisions come from the event log alone."""

import math
import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from runner.base.errors import NotFoundError, RefusedError, reason
from runner.store.receipts.sealing import stored_receipt
from runner.store.receipts.words import in_words
from runner.store.run_state import RunState
from runner.store.task_record import TaskRecord
from runner.teams.chart import chart
from runner.timeline.checks import checkout_name
from runner.timeline.conversation import occasion_of, read_conversation
from runner.timeline.decisions import Decisions, merged, read_decisions
from runner.timeline.excerpt import Excerpt, Placed, Window, both_ends, of_run
from runner.timeline.parts import Bar, Block, Gap, Step, Timeline
from runner.timeline.steps import StepReader

_THINNEST_BAR = 0.6


def build_timeline(record: TaskRecord, window: Window | None) -> Timeline:
    """Without a window the recording is not read, and the blocks have no steps."""
    task = record.state()
    decisions = read_decisions(record.log)
    members = chart(record).members
    names = {member.id: member.name for member in members}
    blocks = {run.id: _block(record, run, decisions) for run in task.runs.values()}
    conversation = read_conversation(task, record)
    for block in blocks.values():
        run, member = block.run, block.run.member
        block.assignment = (
            "" if (run.kind, run.assignment) == ("outer", task.first_prompt) else run.assignment
        )
        block.occasion = occasion_of(run, task, conversation) or block.assignment
        block.checkout = checkout_name(task, run.checkout or "")
        block.member = names.get(member, member) if member else None
    _fill(blocks, both_ends(record.recording_path, window) if window else Excerpt([], [], None))
    bars, seconds = _bars(list(blocks.values()))
    removed = [path for path in task.checkouts if not Path(path).is_dir()]
    return Timeline(
        task=task,
        conversation=conversation,
        blocks=blocks,
        top=[block for block in blocks.values() if block.run.parent not in blocks],
        bars=bars,
        seconds=seconds,
        decisions=decisions,
        egress=merged(replace(decision, run="") for decision in decisions.egress),
        approval_diffs={name: record.diff(name) for name in task.approvals},
        members=members,
        receipt=_receipt(record),
        removed=frozenset(removed),
        saved=next(filter(Path.exists, map(record.state_dir.saved_from, removed)), None),
    )


def run_page(record: TaskRecord, run: str, start: int, window: Window) -> Block:
    """One run's steps from a position on. Where there are more, the last item is a gap."""
    task = record.state()
    state = task.runs.get(run)
    if not state:
        raise NotFoundError(f"There is no such run in task {record.id}. The task's page lists its runs.")
    name = next((member.name for member in chart(record).members if member.id == state.member), state.member)
    block = Block(
        state,
        turns=state.turns,
        tool_calls=state.tool_calls,
        member=name,
        assignment=state.assignment,
        occasion=occasion_of(state, task, read_conversation(task, record)) or state.assignment,
        checkout=checkout_name(task, state.checkout or ""),
    )
    excerpt = of_run(record.recording_path, run, start, window)
    reader = StepReader(block)
    for placed in excerpt.head:
        reader.read(placed)
    if excerpt.gap is not None:
        block.items.append(Gap(excerpt.gap))
    return block


def stored_diff(record: TaskRecord, name: str) -> str:
    """That of a run or an approval."""
    task = record.fold()
    if name not in task.runs and name not in task.approvals:
        raise NotFoundError(f"There is no diff of that name in task {task.id}. Its page links to each one.")
    return record.diff(name)


def _receipt(record: TaskRecord) -> dict[str, str]:
    if not record.fold().receipt:
        return {}
    try:
        receipt = stored_receipt(record.state_dir, record.log)
    except (RefusedError, OSError) as error:
        return {"Problem": reason(error)}
    return in_words(receipt.says, receipt.digest)


def _block(record: TaskRecord, run: RunState, decisions: Decisions) -> Block:
    return Block(
        run,
        diff=record.diff(run.id) if run.changes else "",
        refused=merged(one for one in decisions.egress if one.run == run.id and not one.allowed),
        model_refusals=list(
            dict.fromkeys(one.reason for one in decisions.model_refusals if one.run == run.id)
        ),
    )


def _fill(blocks: dict[str, Block], excerpt: Excerpt) -> None:
    readers = {run: StepReader(block) for run, block in blocks.items()}
    unplaced = {run: block for run, block in blocks.items() if block.run.parent in blocks}

    def place(until: Collection[str]) -> None:
        """A sub-run that printed nothing in the excerpt still gets its place, by the order of starts."""
        for run in list(unplaced):
            blocks[unplaced[run].run.parent or ""].items.append(unplaced.pop(run))
            if run in until:
                return

    def read(lines: list[Placed]) -> None:
        for placed in lines:
            if placed.run in unplaced:
                place(until=[placed.run])
            # A run that started after the log was read has its turn next time.
            if reader := readers.get(placed.run):
                reader.read(placed)

    read(excerpt.head)
    if excerpt.gap is not None:
        for block in _cut_by_gap(blocks, excerpt):
            block.items.append(Gap(excerpt.gap))
        place(until={placed.run for placed in excerpt.tail})
    read(excerpt.tail)
    place(until=())
    for run, block in blocks.items():
        # The log has the counts only once a run has ended in order.
        block.turns = block.run.turns or readers[run].progress.turns
        block.tool_calls = block.run.tool_calls or readers[run].progress.tool_calls
        _drop_echo_of_report(block)


def _cut_by_gap(blocks: dict[str, Block], excerpt: Excerpt) -> list[Block]:
    """All runs but those that the host's own events show to have ended before the gap or begun after it."""
    before = [blocks[placed.run].run.started for placed in excerpt.head if placed.run in blocks]
    after = [blocks[placed.run].run.ended for placed in excerpt.tail if placed.run in blocks]
    opens, closes = max(before, default=0.0), min(filter(None, after), default=float("inf"))
    return [
        block
        for block in blocks.values()
        if (block.run.ended or float("inf")) >= opens and block.run.started <= closes
    ]


def _drop_echo_of_report(block: Block) -> None:
    """The last message is shown as the report."""
    last = block.items[-1] if block.items else None
    if isinstance(last, Step) and last.kind == "text" and last.text.strip() == block.report.strip():
        block.items.pop()


def _bars(blocks: list[Block]) -> tuple[list[Bar], float]:
    """The pauses between runs are left out, or a week's runs would be hairlines."""
    now, starts, busy, until = time.time(), {}, 0.0, -math.inf
    for run in sorted((block.run for block in blocks), key=lambda run: run.started):
        until = max(until, run.started)
        starts[run.id] = busy - (until - run.started)
        busy += max(0, (run.ended or now) - until)
        until = max(until, run.ended or now)
    order, whole = {block.run.id: number for number, block in enumerate(blocks)}, max(busy, 0.001)
    bars = []
    for block in sorted(blocks, key=lambda block: order.get(block.run.parent or "", order[block.run.id])):
        width = max(_THINNEST_BAR, 100 * ((block.run.ended or now) - block.run.started) / whole)
        start = min(100 * starts[block.run.id] / whole, 100 - width)
        bars.append(Bar(block, round(start, 2), round(width, 2)))
    return bars, busy
