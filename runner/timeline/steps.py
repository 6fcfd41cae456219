"""Turns one run's recorded lines into steps: each call with its result, and output joined up."""

from runner.claude.stream import Progress
from runner.claude.transcript import ToolCall, ToolResult, steps
from runner.timeline.excerpt import Placed
from runner.timeline.parts import Block, Step
from runner.timeline.words import as_text

_OUTPUT_PER_STEP = 8_000
_NAMES = {"text": "stdout", "cut": "stdout, cut short"}


class StepReader:
    def __init__(self, block: Block) -> None:
        self.progress = Progress()
        self._items = block.items
        self._work_dir = f"{block.run.dir}/"
        self._unanswered: dict[str, Step] = {}

    def read(self, placed: Placed) -> None:
        line = placed.line
        self.progress.observe(line)
        if line.get("type") == "covey":
            self._read_own(str(placed.offset), as_text(line.get("subtype")), as_text(line.get("text", "")))
            return
        nested = bool(line.get("parent_tool_use_id"))
        for number, found in enumerate(steps(line)):
            key = f"{placed.offset}-{number}"
            if isinstance(found, ToolCall):
                summary = found.summary.removeprefix(self._work_dir)
                params = {name: as_text(value) for name, value in found.input.items()}
                step = self._unanswered[found.id] = Step(
                    key, "call", summary, found.name, params, nested=nested
                )
                self._items.append(step)
            elif isinstance(found, ToolResult):
                self._answer(key, found, nested)
            else:
                self._items.append(Step(key, "text", found.text, nested=nested))

    def _answer(self, key: str, result: ToolResult, nested: bool) -> None:
        if not (call := self._unanswered.pop(result.id, None)):
            call = Step(key, "call", "of an earlier call", "Result", nested=nested)
            self._items.append(call)
        call.result, call.failed = result.text, result.is_error

    def _read_own(self, key: str, subtype: str, text: str) -> None:
        """A line that the host wrote: a piece of output, what a person typed, or the mark at the cap."""
        last = self._items[-1] if self._items else None
        subtype = _NAMES.get(subtype, subtype)
        if subtype in ("full", "typed"):
            self._items.append(Step(key, "typed" if subtype == "typed" else "note", text))
        elif (
            isinstance(last, Step) and (last.kind, last.tool) == ("output", subtype) and _has_room(last, text)
        ):
            last.text += text
        elif text:
            self._items.append(Step(key, "output", text, subtype))


def _has_room(step: Step, text: str) -> bool:
    return len(step.text) + len(text) <= _OUTPUT_PER_STEP
