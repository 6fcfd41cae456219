"""What a new conversation is told in place of one that cannot go on, and when that is so."""

from dataclasses import replace

from runner.base.text import cut, one_line, paragraphs
from runner.claude.launch import Conversation
from runner.claude.stream import Progress
from runner.providers.refusal import Refusal
from runner.runs.spec import RunResult, RunSpec
from runner.store.events.decisions import ActionEnded
from runner.store.events.team import MessageSent
from runner.store.task_record import TaskRecord

NEW_CONVERSATION = "The run goes on in a new conversation, from a recap."
_ROWS = 20
_QUOTED = 4000
# How Claude Code ends where it cannot compact a conversation.
_TOO_LONG = ("prompt_too_long", "blocking_limit")
_GOES_ON = (
    "An earlier conversation about this could not go on, and this one takes its place. "
    "All files are as it left them. See what is done, and do not do it again."
)


def is_stuck(result: RunResult, progress: Progress, rejection: Refusal | None, *, resumed: bool) -> bool:
    """Whether the conversation's own history is what ended the run. `rejection` is of its last request."""
    if result.status != "failed" or result.cause or result.exit_code != 1 or not (resumed or progress.turns):
        return False
    if rejection and rejection.fault == "content":
        # A filter's verdict ends the run. Whoever resumes it must not be stopped by that history for ever.
        return not progress.turns
    if rejection:
        return rejection.fault == "length" or (
            rejection.fault == "request" and rejection.status in (400, 413, 422)
        )
    ending = progress.result or {}
    is_unreadable = not progress.turns and ending.get("subtype") in (None, "error_during_execution")
    return is_unreadable or ending.get("terminal_reason") in _TOO_LONG


def has_talked(record: TaskRecord, conversation: Conversation) -> bool:
    return any(run.turns for run in record.fold().runs.values() if run.session == conversation.session)


def with_recap(record: TaskRecord, spec: RunSpec, last_words: str = "") -> RunSpec:
    """Its recap gains what people have replied, and what the conversation has done. It blocks.

    A conversation that is not resumed is one that takes the place of another in the same run.
    """
    conversation, state = spec.program, record.fold()
    assert isinstance(conversation, Conversation)
    own = [run for run in state.runs.values() if run.session == conversation.session]
    replies = zip(state.reply_ids, state.conversation, strict=True)
    kept = [text for id, (_, text) in replies if id not in state.withdrawn]
    sent = kept if spec.inbox else _messages(record, spec)
    said = last_words or next((run.result for run in reversed(own) if run.result), "")
    done = steps_so_far(record, spec.member) if spec.kind == "outer" else []
    has_past = not conversation.resume or has_talked(record, conversation)
    recap = paragraphs(
        "" if conversation.recap in conversation.prompt else conversation.recap,
        *(f"An earlier message to you:\n{text}" for text in sent if text not in conversation.prompt),
        "\n".join([_GOES_ON, *done]) if has_past else "",
        f"Its last words: {cut(said, _QUOTED)}" if said else "",
    )
    return replace(spec, program=replace(conversation, recap=recap))


def _messages(record: TaskRecord, spec: RunSpec) -> list[str]:
    """The latest that a team's member was sent."""
    if spec.kind != "outer" or not spec.member:
        return []
    own = [message for message in record.log.read(MessageSent) if message.member == spec.member]
    return [f"From {one.sender}: {cut(one.text, _QUOTED)}" for one in own[-_ROWS:]]


def steps_so_far(record: TaskRecord, member: str | None) -> list[str]:
    """The latest actions of an outer conversation, and its sub-runs."""
    runs = {run.id: run for run in record.fold().runs.values() if run.member == member}
    calls = [call for call in record.log.read(ActionEnded) if call.run in runs]
    lines = [f"- {call.action} ({call.status}) {call.detail}" for call in calls[-_ROWS:]]
    for run in runs.values():
        if run.changes:
            files = ", ".join((*run.changes.changed_files, *run.changes.deleted)[:_ROWS])
            lines.append(
                f"- Sub-run ({run.status}): {one_line(run.assignment)} Changed: {files or 'nothing'}."
            )
    return lines
