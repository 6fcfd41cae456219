"""What a user should know of how a repository's configuration fared, read from a run's lines."""

import re
from collections.abc import Iterable, Iterator

from runner.base.text import one_line
from runner.claude.shapes import Line, as_list, as_object, as_text
from runner.claude.transcript import ToolResult, call_summary, steps

MAX_NOTICES = 20
_REMEMBERED_ERRORS = 200
_MISSING_PROGRAM = re.compile(r"not found|No such file|Cannot find module|No module named", re.IGNORECASE)
_NEEDS_A_PERSON = (
    "the repository's settings or hooks ask for a person's approval, and a run has nobody to ask"
)


class Notices:
    def __init__(self, known: Iterable[str] = (), servers: Iterable[str] = ()) -> None:
        """`servers` are the MCP servers that the repository names."""
        self._texts: dict[str, str] = {text: text for text in known}
        self._servers = set(servers)
        self._settings: Line = {}
        self._init: Line = {}
        self._errors: dict[str, str] = {}

    def observe(self, line: Line) -> None:
        match line.get("type"), line.get("subtype"):
            case "control_response", _:
                self._settings = as_object(as_object(line.get("response")).get("response"))
            case "system", "init":
                self._init = line
            case "system", "hook_response":
                self._add(f"hook {line.get('hook_event')} {line.get('exit_code')}", _hook_fault(line))
            case "system", "permission_denied" if line.get("decision_reason_type") == "asyncAgent":
                self._remember(as_text(line.get("tool_use_id")), _NEEDS_A_PERSON)
            case "system", "informational" if _is_warning(line):
                self._add("", f"Claude Code warns: {one_line(as_text(line.get('content')), 400)}")
            case "user", _:
                for step in steps(line):
                    if isinstance(step, ToolResult) and step.is_error:
                        self._remember(step.id, step.text)
            case "result", _:
                for denial in map(as_object, as_list(line.get("permission_denials"))[:MAX_NOTICES]):
                    self._add("", self._denial(denial))

    def all(self, stderr: str) -> list[str]:
        """`stderr` is where a helper or a SessionEnd hook is reported."""
        failures = re.findall(r"(?m)^(?:SessionEnd hook|\w+Helper|\w+AuthRefresh).* failed.*", stderr)
        texts = [
            *self._of_start(),
            *self._texts.values(),
            *(f"Claude Code warns: {text}" for text in failures),
        ]
        return [one_line(text, 800) for text in dict.fromkeys(texts)][:MAX_NOTICES]

    def _add(self, kind: str, text: str | None) -> None:
        """Only the first of a kind, since a hook fails at every call."""
        if text and len(self._texts) < MAX_NOTICES:
            self._texts.setdefault(kind[:100] or text, text)

    def _remember(self, call: str, error: str) -> None:
        self._errors.setdefault(call[:100], error[:400])
        if len(self._errors) > _REMEMBERED_ERRORS:
            del self._errors[next(iter(self._errors))]

    def _denial(self, denial: Line) -> str:
        call = f"{as_text(denial.get('tool_name'))} {call_summary(as_object(denial.get('tool_input')))}"
        why = self._errors.get(
            as_text(denial.get("tool_use_id")), "a rule or a hook of the repository forbids it"
        )
        return f"The call `{call}` was denied: {why.strip().rstrip('.')}."

    def _of_start(self) -> Iterator[str]:
        init, settings = self._init, as_object(self._settings.get("effective"))
        faults = {
            as_text(fault.get("file")): fault
            for fault in map(as_object, as_list(self._settings.get("errors")))
        }
        for file, fault in faults.items():
            cause = ": ".join(filter(None, (as_text(fault.get("path")), as_text(fault.get("message")))))
            yield f"Claude Code did not apply {file}, with its hooks and rules. Correct it ({cause})."
        for fault in map(as_object, as_list(init.get("plugin_errors"))):
            if "inline" in (name := as_text(fault.get("plugin"))):
                yield f"A plugin of the harness_dir has a fault ({name}): {as_text(fault.get('message'))}"
        if not init:
            return
        states = {
            as_text(one.get("name")): one.get("status")
            for one in map(as_object, as_list(init.get("mcp_servers")))
        }
        expected = self._servers - set(map(as_text, as_list(settings.get("disabledMcpjsonServers"))))
        of_plugins = {name for name in states if name.startswith("plugin_")}
        for name in sorted(expected | states.keys() if self._settings else of_plugins):
            if (state := states.get(name, "not loaded")) not in ("connected", "disabled"):
                yield f"The MCP server {name} is missing ({state}). Check its command, or its host's egress."
        if not self._settings:
            return
        loaded = {as_text(as_object(plugin).get("source")) for plugin in as_list(init.get("plugins"))}
        for name, enabled in as_object(settings.get("enabledPlugins")).items():
            if enabled and name not in loaded:
                yield f"The plugin {name} was not loaded. Check its marketplace, and the egress to that."
        if (agent := as_text(settings.get("agent"))) and agent not in as_list(init.get("agents")):
            yield f"The settings name the agent {agent}, which does not exist. The run went on without it."
        if lacking := [tool for tool in ("Bash", "Edit") if tool not in as_list(init.get("tools"))]:
            yield f"The repository's settings take these tools from the run: {', '.join(lacking)}."
        if init.get("permissionMode") != "bypassPermissions":
            yield "The repository's settings forbid bypassing permissions, so only calls they allow can run."


def _is_warning(line: Line) -> bool:
    """A hook's failure and a blocked prompt are told in better words elsewhere."""
    return line.get("level") in ("warning", "error") and not line.keys() & {
        "hook_no_verdict",
        "prompt_submit_outcome",
    }


def _hook_fault(line: Line) -> str | None:
    event, code = as_text(line.get("hook_event")), line.get("exit_code")
    said = as_text(line.get("stderr")).strip()[-400:]
    if line.get("outcome") == "cancelled":
        return f"A {event} hook did not end in time, and was cut off."
    if event == "WorktreeCreate" and code == 0:
        return "A hook gave a subagent a directory of its own. What it did there is not among the changes."
    # Status 2 is how a hook says no. A script that lacks a program may still end with 0 or 2.
    failed = code != 2 and line.get("outcome") == "error"
    if failed or _MISSING_PROGRAM.search(said):
        return f"A {event} hook failed with status {code}: {said or 'it gave no message'}"
    return None
