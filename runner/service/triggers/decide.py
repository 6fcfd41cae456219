"""What to do about the news on an issue or a request. It reads and writes nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from runner.forges.cues import Cue
from runner.forges.interface import Request, Topic, is_after
from runner.service.triggers.reasons import Reason
from runner.store.conversation import Conversation, Halt

Stage = Literal["working", "asking", "done", "out of money", "stopped", "failed"]
Route = Literal["start", "reply", "keep", "replace"]
"""`keep` is a reply that waits for money. `replace` is a new task for one that cannot go on."""


@dataclass(frozen=True)
class Facts:
    topic: Topic
    """The issue or request that is looked at."""
    conversation: Conversation
    """As of the last look. One that has not begun has no task."""
    cues: tuple[Cue, ...] = ()
    """The new ones that count, oldest first."""
    home: Topic | None = None
    """The item on which the conversation began, where it was read."""
    label: str = ""
    """The trigger's labels on that."""
    request: Request | None = None
    """The conversation's."""
    stage: Stage = "done"
    can_go_on: bool = True
    spent_usd: float = 0.0
    most_usd: float | None = None
    max_follow_ups: int = 5
    later_stop: Cue | None = None
    """One that stands after these cues, on another item of the conversation."""
    just_halted: Halt | None = None
    """What this same look has found, and may have stored already."""


@dataclass
class Plan:
    """Its steps are taken in the order of its fields. A cue that it does not name stays for a later look."""

    conversation: Conversation
    figure: Cue | None = None
    """The one that names a new total."""
    stop: Halt | None = None
    stopper: Cue | None = None
    remarks: list[tuple[Cue, Reason]] = field(default_factory=list)
    heeded: list[Cue] = field(default_factory=list)
    """Those that need no run."""
    declined: list[tuple[Cue, Reason]] = field(default_factory=list)
    demands: list[Cue] = field(default_factory=list)
    route: Route = "reply"
    again: bool = False


def decide(facts: Facts) -> Plan:
    plan = Plan(_as_seen(facts), stop=halt_in(facts), route=_route(facts))
    if plan.stop:
        plan.conversation = replace(plan.conversation, halt=plan.stop)
    for cue in facts.cues:
        if cue.kind == "closing":
            _take_closing(facts, plan, cue)
        elif reason := _obstacle(facts, plan, cue):
            plan.declined.append((cue, reason))
        else:
            _take(facts, plan, cue)
    if facts.later_stop:
        _withdraw_demands(plan, facts.later_stop)
    _weigh_unasked(facts, plan)
    if plan.figure and plan.route == "keep" and _usd(plan.figure) > facts.spent_usd:
        plan.route = "reply"
    elif plan.figure and plan.route != "start" and _usd(plan.figure) <= facts.spent_usd:
        plan.remarks.append((plan.figure, "spent already"))
    elif plan.demands and plan.route == "keep":
        plan.remarks.append((plan.demands[-1], "kept"))
    return plan


def addressees(cue: Cue, stages: Mapping[Conversation, Stage]) -> list[Conversation]:
    """Which of a request's two conversations a command or an answer is for. A stop is for all that go on."""
    begun = sorted((one for one in stages if one.task), key=lambda one: one.task, reverse=True)
    if cue.is_stop:
        found = [one for one in begun if stages[one] in ("working", "asking")]
    else:
        awaited = "asking" if cue.kind == "answer" else "out of money"
        found = [one for one in begun if stages[one] == awaited][:1]
    return found or begun[:1] or list(stages)[:1]


def going_on(plan: Plan) -> Conversation:
    """The conversation once the plan's demands have reached a task."""
    old = plan.conversation
    is_asked = any(cue.by_person for cue in plan.demands) or not old.task
    new = replace(old, halt=None, unasked=0 if is_asked else old.unasked + 1)
    if old.request and old.request_state != "open":
        former = (*old.former_requests, old.request)
        new = replace(new, request=None, request_state="open", former_requests=former)
    return replace(new, task="") if plan.route in ("start", "replace") else new


def _as_seen(facts: Facts) -> Conversation:
    seen = facts.conversation
    if facts.home:
        seen = replace(seen, is_open=facts.home.state == "open", label=facts.label)
    if facts.request:
        is_reopened = facts.request.state == "open" and seen.halt == "request closed"
        seen = replace(seen, request_state=facts.request.state, halt=None if is_reopened else seen.halt)
    return seen


def halt_in(facts: Facts) -> Halt | None:
    """The one that is new. A merge comes first, since it closes the issue too."""
    before, home, request = facts.conversation, facts.home, facts.request
    if not before.task or before.halt == "merged":
        return None
    if request and request.state not in ("open", before.request_state):
        return "merged" if request.state == "merged" else "request closed"
    if home and before.is_open and home.state != "open":
        return "closed"
    return "unlabelled" if home and before.label and not facts.label and not before.halt else None


def _route(facts: Facts) -> Route:
    if not facts.conversation.task or (facts.request and facts.request.state != "open"):
        return "start"
    if not facts.can_go_on:
        return "replace"
    return "keep" if facts.stage == "out of money" else "reply"


def _obstacle(facts: Facts, plan: Plan, cue: Cue) -> Reason | None:
    command, now = cue.command, plan.conversation
    if command and command.verb != "budget" and not command.asks_for_work:
        return None if now.task or plan.demands else "no task"
    is_over = not now.task or now.is_review or now.halt in ("closed", "request closed")
    if facts.topic.state != "open" and is_over:
        return "closed"
    if command and command.verb == "budget":
        if command.usd is None:
            return "no figure"
        if facts.most_usd is not None and command.usd > facts.most_usd:
            return "too much"
        if plan.route == "start" and not (command.asks_for_work or plan.demands):
            return "no task"
    is_overruled = cue.asks_for_work and _may_precede(facts, facts.just_halted or halt_in(facts), cue)
    return "halted" if cue.author and (is_overruled or (now.halt and not cue.is_explicit)) else None


def _may_precede(facts: Facts, halt: Halt | None, cue: Cue) -> bool:
    """Where nothing tells whether a demand came before or after a stop, the stop is the safer."""
    if halt == "request closed" and facts.request:
        return not (cue.at is None or is_after(cue.at, facts.request.updated_at))
    return halt in ("unlabelled", "closed")


def _take(facts: Facts, plan: Plan, cue: Cue) -> None:
    verb = cue.command.verb if cue.command else None
    if verb == "stop":
        plan.heeded.append(cue)
        _withdraw_demands(plan, cue)
        plan.stop, plan.stopper = plan.stop or "stopped", cue
        plan.conversation = replace(plan.conversation, halt=plan.conversation.halt or "stopped")
        if facts.stage not in ("working", "asking"):
            plan.remarks.append((cue, "not running"))
        return
    if verb == "budget":
        plan.figure, plan.conversation = cue, replace(plan.conversation, usd=_usd(cue))
    if verb == "status" and plan.conversation.task:
        plan.remarks.append((cue, "status"))
    if cue.kind == "label" and _is_slow_swap(facts, plan, cue):
        plan.conversation = replace(plan.conversation, halt=None)
        plan.remarks.append((cue, "only the figure"))
    is_demand = cue.asks_for_work and not (cue.kind == "label" and _is_at_it(facts, plan, cue))
    (plan.demands if is_demand else plan.heeded).append(cue)


def _take_closing(facts: Facts, plan: Plan, cue: Cue) -> None:
    """The item is open again. The outcome is that of a look at each of the two steps."""
    plan.heeded.append(cue)
    _withdraw_demands(plan, cue)
    now, is_issue = plan.conversation, not isinstance(facts.topic, Request)
    if now.task and (is_issue or facts.topic.number == now.request):
        plan.stop = plan.stop or ("closed" if is_issue else "request closed")
        plan.conversation = replace(now, halt=now.halt or ("closed" if is_issue else None))


def _withdraw_demands(plan: Plan, stop: Cue) -> None:
    """A closing gets no answer of its own, so those whose demand it withdraws are told."""
    withdrawn, plan.demands = [one for one in plan.demands if one.author], []
    if stop.kind == "closing":
        plan.declined += [(one, "halted") for one in withdrawn]
    else:
        plan.heeded += withdrawn


def _has_new_figure(facts: Facts, cue: Cue) -> bool:
    return cue.command is not None and cue.command.usd != facts.conversation.usd


def _is_slow_swap(facts: Facts, plan: Plan, cue: Cue) -> bool:
    """The old label was seen to be gone, but that has cut off no work."""
    is_idle = plan.route == "reply" and facts.stage == "done" and not plan.conversation.is_review
    return is_idle and plan.conversation.halt == "unlabelled" and _has_new_figure(facts, cue)


def _is_at_it(facts: Facts, plan: Plan, cue: Cue) -> bool:
    """Whether a label asks for nothing new. Swapping it for another changes only the figure."""
    if plan.route == "start" or plan.conversation.halt:
        return False
    is_swap = facts.conversation.label.casefold() not in ("", facts.label.casefold())
    is_swap |= _has_new_figure(facts, cue) and not plan.conversation.is_review
    return facts.stage == "working" or (is_swap and facts.stage in ("asking", "done", "out of money"))


def _weigh_unasked(facts: Facts, plan: Plan) -> None:
    """What no person has asked for overrules neither a stop nor a wait, and is bounded by a count."""
    if not plan.conversation.task or any(cue.by_person for cue in plan.demands):
        return
    if plan.conversation.halt or facts.stage in ("stopped", "asking", "out of money"):
        plan.demands = [cue for cue in plan.demands if cue.is_explicit]
    if facts.stage == "working":  # Its next push may end the conflict.
        plan.again = any(cue.kind == "conflict" for cue in plan.demands)
        plan.demands = [cue for cue in plan.demands if cue.kind != "conflict"]
    if plan.conversation.unasked >= facts.max_follow_ups:
        plan.declined += [(cue, "follow-ups") for cue in plan.demands]
        plan.demands = []


def _usd(cue: Cue) -> float:
    assert cue.command and cue.command.usd
    return cue.command.usd
