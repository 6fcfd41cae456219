"""What the host says on the forge when something starts nothing. None of it quotes anybody."""

from typing import Literal

from runner.store.conversation import Halt

Reason = Literal[
    "stranger",
    "own account",
    "withheld",
    "guarded",
    "changed",
    "fork",
    "closed",
    "halted",
    "no task",
    "no figure",
    "too much",
    "spent already",
    "only the figure",
    "kept",
    "follow-ups",
    "not running",
    "cut short",
    "refused",
    "status",
]

SENTENCES: dict[Reason, str] = {
    "stranger": (
        "I have not acted on that, because only someone with write access can steer me. A bot counts only "
        "if the operator lists it in `triggers.bots`."
    ),
    "own account": (
        "I have started nothing, because that label was put on by my own account. Put it on as yourself, and "
        "give me an account of my own."
    ),
    "withheld": (
        "I have started nothing, because the project's `issues` setting withholds it from me. The operator "
        "can tell which labels and authors it admits."
    ),
    "guarded": (
        "I have started nothing, because my policy does not let me read this {noun} without approval, or at "
        "all. The service's log tells the operator which guard it is."
    ),
    "changed": (
        "I have started nothing for the {cue}, because this {noun} may have been edited or reopened since. "
        "If you have write access, please read it as it is now, and then {ask_again}."
    ),
    "fork": (
        "I have started nothing, because I cannot commit to a branch in a fork. I can review it, or "
        "work on it once it has been pushed to this repository."
    ),
    "closed": "I have started nothing, because this {noun} is closed. Reopen it, and then {ask_again}.",
    "halted": "I have started nothing, because I was stopped. Mention `{mention}` to make me go on.",
    "no task": "I have no task here at present. Mention `{mention}` and say what you want, to start one.",
    "no figure": (
        "I have changed and started nothing, because I cannot read that figure. Give the total in dollars, "
        "above 0 and with at most two decimals, as in `{example}`."
    ),
    "too much": (
        "I have changed and started nothing, because my policy allows at most {most} for a task. Name less, "
        "or ask the operator to raise `max_usd`."
    ),
    "spent already": (
        "That figure is the total for this task, which has spent {spent} already. To make me go on, name a "
        "higher one with `{mention} budget` and the figure."
    ),
    "only the figure": (
        "The label has set a new total, and started nothing, because I had finished. Mention `{mention}` to "
        "ask for more."
    ),
    "kept": (
        "I have kept this for later, because the budget is used up at {spent}. I will work on it once a "
        "higher total is named with `{mention} budget` and the figure."
    ),
    "follow-ups": (
        "I have started nothing for the {cue}, because `max_follow_ups` of {max_follow_ups} is used up. That "
        "bounds what I do for pipelines, conflicts and bots. Mention `{mention}` to make me go on."
    ),
    "not running": "Nothing was running. I will start nothing here until someone mentions `{mention}`.",
    "cut short": (
        "The {request} was merged before I had finished what was last asked for, so that is not in it. "
        "Mention `{mention}` with what is still wanted, and I will open a new one."
    ),
    "refused": "I have started nothing, because the host refused it. The service's log says why.",
    "status": "",
}

WHY_STOPPED: dict[Halt, str] = {
    "stopped": "someone with write access asked for that",
    "closed": "the issue was closed",
    "unlabelled": "the label was taken off",
    "request closed": "the {noun} was closed",
    "merged": "the {noun} was merged",
}
