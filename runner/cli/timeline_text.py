"""The timeline in a terminal.

Every line of a run starts with its margin, so that nothing a run wrote can pass for one of the host's lines.
"""

from collections.abc import Iterator
from typing import NamedTuple

from runner.base.text import duration, one_line, paragraphs
from runner.cli.common import say
from runner.store.approval_context import summary_for
from runner.store.attachments import shown_name
from runner.store.check import Check
from runner.store.events.decisions import Egress
from runner.store.forge_words import Passage
from runner.store.run_state import ChangeLists
from runner.store.task_state import Approval, TaskState
from runner.teams.chart import MemberRow
from runner.timeline import words
from runner.timeline.checks import earlier_checks, verdict, verdict_tone
from runner.timeline.conversation import Answer, Commit, Decision, Entry, Message, Note, Session
from runner.timeline.diffs.plain import plain_lines
from runner.timeline.lead import Lead
from runner.timeline.parts import Block, Gap, Step, Timeline

_COLORS = {"good": "green", "live": "cyan", "warn": "yellow", "bad": "red", "add": "green", "del": "red"}
_LINES_OF_A_RESULT = 12


class Line(NamedTuple):
    text: str = ""
    color: str | None = None
    bold: bool = False
    margin: str = ""


def print_timeline(timeline: Timeline, lead: Lead, *, unfold: bool) -> None:
    for line in _task(timeline, lead, unfold):
        if line.margin:
            print(line.margin, end="")
        say(line.text, color=line.color, bold=line.bold)


def _task(timeline: Timeline, lead: Lead, unfold: bool) -> Iterator[Line]:
    task, outcome, decisions = timeline.task, timeline.task.outcome, timeline.decisions
    yield Line(f"Task {task.id}: {words.label(task.status)}", _COLORS.get(lead.tone), bold=True)
    yield Line(one_line(words.headline(task.request.heading)), margin="  ")
    yield Line()
    yield from _lead(lead)
    yield Line(f"Agent   {one_line(task.request.agent)} ({task.request.kind}), {words.moment(task.created)}")
    budget = "" if task.budget_usd is None else f" of {words.usd(task.budget_usd)}"
    shared = f"; {words.usd(task.kin_usd)} of it by the tasks that share its budget" if task.kin_usd else ""
    yield Line(f"Spend   {words.usd(task.total_usd)}{budget} in {duration(lead.seconds)}{shared}")
    if task.estimated_usd:
        yield Line(
            f"        {words.usd(task.estimated_usd)} of it is an estimate, for replies that broke off"
        )
    if task.waits_for:
        yield Line(f"Waits   {one_line(task.waits_for, 1000)}", "yellow")
    if task.damage:
        yield Line(f"Damage  Its event log {task.damage}. See `covey doctor`.", "red")
    for digest, name in ({task.policy_digest: task.policy} | timeline.other_policies).items():
        if digest:
            yield Line(f"Policy  {one_line(name)} {digest}")
    for digest, path in timeline.harnesses.items():
        yield Line(f"Harness {one_line(path)} {digest}")
    for more in task.widened:
        yield Line(f"Wider   {one_line(more, 1000)}", "yellow")
    yield from _section("Conversation", [line for one in timeline.conversation for line in _entry(one)])
    yield from _section("Team", [_member(member) for member in timeline.members])
    for block in timeline.top:
        yield Line()
        yield from _block(block, unfold)
    yield from _section(
        "Egress", [_egress(one) for one in timeline.egress] or [Line("No connection was asked for.")]
    )
    refused = [Line(f"{one_line(host, 300)} ({count})", "red") for host, count in task.refused_hosts.items()]
    yield from _section("Refused hosts", refused)
    guards = [
        _decision(guard.effect, f"{guard.action} {guard.project or ''}", guard.reason, guard.rule)
        for guard in decisions.guards
    ]
    yield from _section("Guards", guards)
    failed = [
        _decision("error", one.action, one.detail, None) for one in decisions.actions if one.status == "error"
    ]
    yield from _section("Actions that failed", failed)
    yield from _section(
        "Approvals", [line for one in task.approvals.values() for line in _approval(task, one)]
    )
    yield from _section("Checks", list(_checks(task, lead)))
    yield from _section("Notices", [Line(one_line(notice, 1000)) for notice in task.notices])
    yield from _section("Receipt", [Line(f"{topic}: {text}") for topic, text in timeline.receipt.items()])
    if task.request.has_model:
        yield from _section("Result", list(_text(outcome.result)))
    yield from _section("Question", list(_text(outcome.question or "", "yellow")))
    yield from _section("Error", list(_text(outcome.error or "", "red")))


def _lead(lead: Lead) -> Iterator[Line]:
    if lead.issue_url:
        yield Line(f"From    {one_line(lead.issue_url, 1000)}")
    for one in lead.standings:
        text = one_line(f"{verdict(one.check)}: {one.subject}. {one.brief}", 1000)
        yield Line(f"Check   {text}", _COLORS[one.tone])
    for request in lead.requests:
        state = f" ({request.state})" if request.state else ""
        yield Line(f"Opened  {one_line(f'{request.noun} {request.name}{state} {request.url}', 1000)}")
    if lead.step and lead.step.wait:
        wait = lead.step.wait
        yield Line(f"Next    {one_line(f'{wait.step}: {wait.command or wait.url}', 1000)}", "yellow")


def _entry(entry: Entry) -> Iterator[Line]:
    match entry:
        case Message():
            yield Line(f"{one_line(entry.who)} {one_line(entry.verb)}, {words.when(entry.at)}", bold=True)
            for one in (one for one in entry.passages if one.kind != "context"):
                # Its margin differs from that of the words, so that no comment can imitate it.
                if label := _label(one, entry):
                    yield Line(f"{one_line(label, 600)}:", margin="├ ")
                yield from _under("│ ", _ends_of(one.text) if one.kind == "failure" else _text(one.text))
            for name in entry.files:
                yield Line(f"Attached: {shown_name(name.rpartition('/')[2])}", margin="├ ")
        case Answer():
            yield Line(f"covey {'asked' if entry.question else 'answered'}", "cyan")
            yield from _under("│ ", _text(paragraphs(entry.text, entry.question)))
        case Commit():
            text = f"Pushed {entry.push.commit[:7]} on {entry.push.branch}: {verdict(entry.check).lower()}"
            yield Line(one_line(text, 1000), _COLORS[verdict_tone(entry.check)])
        case Decision(approval=approval):
            verb = "approved" if approval.approved else "denied"
            yield Line(one_line(f"{approval.decider} {verb} {approval.action}", 1000), _color(verb))
        case Session(run=run):
            yield Line(f"{one_line(run.attached_by)} at the terminal, {words.when(entry.at)}", bold=True)
        case Note():
            yield Line(one_line(entry.text, 1000), _COLORS.get(entry.tone))


def _block(block: Block, unfold: bool) -> Iterator[Line]:
    run = block.run
    name = " ".join(filter(None, (block.title, block.member, block.checkout)))
    counts = [words.count(block.tool_calls, "tool call"), words.count(block.turns, "turn")]
    facts = [*(counts if block.is_conversation else ()), duration(run.seconds), words.usd(run.cost_usd)]
    heading = f"{one_line(name)}: {words.label(run.status)} · {' · '.join(facts)}"
    yield Line(heading, _color(run.status), bold=True, margin="┌ ")
    yield from _under("│ ", _inside(block, unfold))
    yield Line("└")


def _inside(block: Block, unfold: bool) -> Iterator[Line]:
    run = block.run
    if assignment := block.assignment if unfold else block.occasion:
        yield Line(f"Assignment: {one_line(assignment, 100_000 if unfold else 200)}")
    if unfold or run.attached_by or run.kind in {"outer", "exec"}:
        for item in block.items:
            if isinstance(item, Block):
                yield from _block(item, unfold)
            elif isinstance(item, Gap):
                yield Line("… The recording is long, and a part is left out here. `covey logs` has it all.")
            else:
                yield from _under("  " if item.nested else "", _step(item, unfold))
    if block.report and not run.attached_by:
        yield Line("Report:" if run.kind == "sub" else "Last message:", bold=True)
        yield from _under("  ", _text(block.report))
    for reason in block.model_refusals:
        yield Line(f"A model call was refused: {one_line(reason, 1000)}", "red")
    if run.error:
        yield Line("Error:", "red", bold=True)
        yield from _under("  ", _text(run.error, "red"))
    yield from _changes(run.changes or ChangeLists())
    for kind, text in plain_lines(block.diff) if unfold else ():
        yield (
            Line(text, bold=True)
            if kind in ("heading", "gap")
            else Line(text, _COLORS.get(kind), margin="  ")
        )
    yield from map(_egress, block.refused)


def _step(step: Step, unfold: bool) -> Iterator[Line]:
    if step.kind == "call":
        mark = " (error)" if step.failed else ""
        yield Line(f"> {one_line(f'{step.tool} {step.text}', 140)}{mark}", "red" if step.failed else "cyan")
        if unfold:
            yield from _under("    ", _ends_of(step.result or ""))
    elif step.kind == "typed":
        yield from _under("  typed: ", _text(step.text))
    else:
        yield from _under("  ", _ends_of(step.text) if step.kind == "output" else _text(step.text))


def _ends_of(text: str) -> Iterator[Line]:
    lines = list(_text(words.clipped(text, 100_000)))
    if len(lines) > _LINES_OF_A_RESULT + 1:
        half = _LINES_OF_A_RESULT // 2
        lines[half:-half] = [Line(f"[… {len(lines) - 2 * half:,} lines left out …]")]
    for line in lines:
        yield Line(words.headline(line.text, 400) if len(line.text) > 400 else line.text)


def _changes(changes: ChangeLists) -> Iterator[Line]:
    for word, names, color in (
        ("changed", changes.changed_files, None),
        ("deleted", changes.deleted, None),
        ("by setup", changes.from_setup, None),
        ("hidden", changes.hidden, "yellow"),
        ("problem", changes.problems, "red"),
        ("note", changes.notes, None),
    ):
        yield from (Line(f"{word:8} " + name.replace("\n", "\\n"), color) for name in names)


def _egress(decision: Egress) -> Line:
    target = f"{decision.host}:{decision.port}" + (f" ({decision.count} times)" if decision.count > 1 else "")
    return _decision("allowed" if decision.allowed else "refused", target, decision.reason, decision.rule)


def _decision(verdict: str, subject: str, reason: str, rule: str | None) -> Line:
    why = f"{reason} Rule: {rule}" if rule and rule not in reason else reason
    return Line(f"{verdict:8} {one_line(subject, 300)}  {one_line(why, 1000)}".rstrip(), _color(verdict))


def _checks(task: TaskState, lead: Lead) -> Iterator[Line]:
    for one in lead.standings:
        yield Line(one_line(f"{verdict(one.check)}: {one.subject}"), _COLORS[one.tone])
        yield from _check(one.check, is_current=True) if one.check else [Line(one.why_not, margin="  ")]
    for check in earlier_checks(task, lead.standings):
        yield Line("An earlier check, which no longer stands")
        yield from _check(check, is_current=False)


def _check(check: Check, *, is_current: bool) -> Iterator[Line]:
    color = _COLORS[verdict_tone(check)]
    yield Line(one_line(check.summary, 2000), color if is_current else None, margin="  ")
    yield Line(f"{one_line(check.command)} on tree {check.tree}", margin="  ")
    if not check.passed:
        yield from _under("  │ ", _ends_of(check.output))


def _approval(task: TaskState, approval: Approval) -> Iterator[Line]:
    status: str = approval.status
    decision = status
    if approval.decided_at is not None:
        status = "approved" if approval.approved else "denied"
        decision = f"{status} by {approval.decider}, {words.moment(approval.decided_at)}"
    yield Line(one_line(f"{approval.id} {approval.action}: {decision}", 1000), _color(status))
    yield Line(params := one_line(words.as_text(dict(approval.params)), 400), margin="  ")
    if params.endswith("…"):
        yield Line(f"The params are cut here. `covey show {task.id} --json` has them whole.", margin="  ")
    yield from _under("  ", _text(one_line(summary_for(task, approval), 2000)))
    yield from _under("  ", _text(approval.comment))


def _member(member: MemberRow) -> Line:
    branch = "   " * (member.level - 2) + "└─ " * (member.level > 1)
    facts = [words.label(member.status), f"health {member.health}", words.usd(member.cost_usd)]
    if member.budget_usd is not None:
        facts.append(f"grant {words.usd(member.budget_usd)}")
    if member.looping:
        facts.append("looping")
    text = f"{one_line(member.name)} ({member.role}): {' · '.join(facts)}"
    return Line(text, _color(member.status), margin=branch)


def _section(title: str, lines: list[Line]) -> Iterator[Line]:
    if lines:
        yield Line()
        yield Line(title, bold=True)
        yield from _under("  ", iter(lines))


def _text(text: str, color: str | None = None) -> Iterator[Line]:
    if text.strip():
        yield from (Line(line, color) for line in text.replace("\r\n", "\n").strip("\n").split("\n"))


def _under(margin: str, lines: Iterator[Line]) -> Iterator[Line]:
    return (line._replace(margin=margin + line.margin) for line in lines)


def _color(status: str) -> str | None:
    return _COLORS.get(words.tone(status))


def _label(passage: Passage, message: Message) -> str:
    if passage.kind == "unattributed":
        return "What the agent was told. Who wrote which part is not on record"
    if passage.kind == "description":
        opener = f"{passage.author} opened it. " if passage.author else ""
        return f"{opener}Its description" if passage.text else ""
    author = passage.author if message.has_other_voices else ""
    return " ".join(filter(None, (author, passage.place and f"on {passage.place}")))
