"""The workflows of GitHub Actions, which Gitea and Forgejo read too."""

import re
import shlex
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from runner.base.yamlfile import mapping, parse_yaml, scalar, sequence
from runner.environments.baseline import dig
from runner.environments.stated import actions
from runner.environments.stated.commands import Reader
from runner.environments.stated.draft import Draft, Variants
from runner.environments.stated.expressions import SECRET, UNKNOWN, Open, filled, may_hold
from runner.environments.stated.images import Container, language_versions
from runner.environments.stated.matrix import OTHER_SYSTEM, entries
from runner.environments.stated.tasks import joined

PATTERNS = tuple(f".{forge}/workflows/*.y*ml" for forge in ("github", "gitea", "forgejo"))

# Any value serves for a secret that only the project's own code and services see.
_OWN_SECRET = re.compile(
    r"(?i)(TEST_|CI_)?((DJANGO_|FLASK_|APP_|JWT_|SESSION_|AUTH_|NEXTAUTH_)?SECRET(_KEY)?"
    r"|(DB|DATABASE|POSTGRES|MYSQL)_(ROOT_)?(PASS(WORD)?|USER(NAME)?|NAME|DB|DATABASE))"
)
_STAND_IN = "stand_in_for_a_secret_0123456789"
_MAX_DEPTH = 4
_MAX_VARIANTS = 12
_Context = dict[str, Any]


class Workflows:
    def __init__(self, reader: Reader, checkout: str) -> None:
        self._reader, self._checkout = reader, checkout
        self._load = cache(lambda path: mapping(parse_yaml(reader.tasks.files.text(path), path)))

    def jobs(self, file: str) -> Iterator[Variants]:
        workflow = self._load(file)
        events = mapping(workflow.get("on")) or dict.fromkeys(map(scalar, sequence(workflow.get("on"))))
        push = mapping(events.get("push"))
        on_push = "push" in events and ("tags" not in push or "branches" in push)
        on_request = bool({"pull_request", "pull_request_target", "merge_group"} & {*events})
        for name, job, context in self._called(file, {}, "pull_request" if on_request else "push", 0):
            yield Variants(self._drafts(file, name, job, context), on_push or on_request)

    def _called(self, file: str, given: Any, event: str, depth: int) -> Iterator[tuple[str, Any, _Context]]:
        """The jobs with steps, also those of the reusable workflows of this repository."""
        workflow = self._load(file)
        context = self._context(event)
        declared = dig(workflow, "on", "workflow_call", "inputs") or dig(
            workflow, "on", "workflow_dispatch", "inputs"
        )
        context["inputs"] = _inputs(declared, context) | given
        context["env"] = _texts(workflow.get("env"), context)
        for name, job in list(mapping(workflow.get("jobs")).items())[:100]:
            self._reader.spend(10 + len(str(dig(job, "strategy"))) // 10)
            job = {"defaults": workflow.get("defaults"), **mapping(job)}
            if not any(may_hold(job.get("if"), context | self._context(one)) for one in (event, "push")):
                continue
            if not (uses := scalar(job.get("uses"))).startswith("./"):
                yield name, job, context
            elif depth < _MAX_DEPTH:
                inputs = _texts(job.get("with"), context | {"matrix": _entries(job, context)[0]})
                for inner, *rest in self._called(joined("", uses), inputs, event, depth + 1):
                    yield f"{name} / {inner}", *rest  # type: ignore[misc]

    def _context(self, event: str) -> _Context:
        ref = "refs/pull/1/merge" if event == "pull_request" else UNKNOWN
        github = {"event_name": event, "ref": ref, "ref_type": "branch", "workspace": self._checkout}
        return {
            "github": Open(github | {"event": Open({"inputs": {}})}),
            "runner": Open({"os": "Linux", "arch": "X64", "temp": "/tmp", "debug": ""}),
            "secrets": Open(rest=lambda name: _STAND_IN if _OWN_SECRET.fullmatch(name) else SECRET),
            "vars": {},
        }

    def _drafts(self, file: str, name: str, job: Any, outer: _Context) -> Iterator[Draft]:
        for entry in _entries(job, outer)[:_MAX_VARIANTS]:
            self._reader.spend(10 + len(outer["env"]) + len(mapping(job.get("env"))))
            draft = Draft(self._reader, file, name, self._checkout)
            # No cache is ever hit, so the steps that would fill it are taken.
            steps = Open(rest=Open({"outputs": Open({"cache-hit": ""}), "outcome": "success"}))
            context = outer | {"matrix": Open(entry, UNKNOWN if entry.get("") else None), "steps": steps}
            draft.env = outer["env"] | _texts(job.get("env"), context)
            context["env"] = draft.env
            self._containers(draft, job, context)
            if any(scalar(value).lower().startswith("sqlite") for value in entry.values()):
                # The job starts its databases for the other entries.
                draft.services = {
                    key: one for key, one in draft.services.items() if one.kind in ("redis", "mongodb")
                }
            if "test" in (uses := scalar(job.get("uses"))).lower().rpartition("/")[2]:
                draft.lost_tests.append(f"its steps are in another repository, in {uses[:100]}")
            defaults = _texts(dig(job, "defaults", "run"), context)
            self._steps(draft, job.get("steps"), context, defaults, {}, 0)
            if version := draft.env.get("UV_PYTHON", "").strip(UNKNOWN + SECRET):
                draft.versions["python"] = version[:40]
            machine = " ".join(str(filled(one, context)) for one in sequence(job.get("runs-on"))[:10])
            if system := OTHER_SYSTEM.search(machine):
                draft.lacks = f"it runs on {system[0]}"
            yield draft

    def _containers(self, draft: Draft, job: Any, context: _Context) -> None:
        container = job.get("container")
        image = scalar(filled(dig(container, "image") or container, context))
        draft.versions |= language_versions(image)
        draft.env |= _texts(dig(container, "env"), context)
        for name, one in list(mapping(job.get("services")).items())[:30]:
            if stated := scalar(filled(dig(one, "image") or one, context)):
                # A job in a container reaches a service by its name, on the service's own port.
                ports = (
                    []
                    if image
                    else [scalar(filled(port, context)) for port in sequence(dig(one, "ports"))[:10]]
                )
                # A service's password matters only to the job's own variables, which lose their secrets too.
                env = {
                    key: value for key, value in _texts(dig(one, "env"), context).items() if value.isascii()
                }
                draft.add_service(Container(name, stated, env, tuple(ports), scalar(dig(one, "command"))))
        ports_of = {name: {"ports": Open(rest=str(one.port))} for name, one in draft.services.items()}
        context["job"] = Open({"services": Open(ports_of), "status": "success"})

    def _steps(
        self,
        draft: Draft,
        steps: Any,
        outer: _Context,
        defaults: Mapping[str, str],
        around: dict[str, str],
        depth: int,
    ) -> None:
        for step in map(mapping, sequence(steps)[:200]):
            self._reader.spend(1 + len(mapping(step.get("env"))) + len(mapping(step.get("with"))))
            env = around | _texts(step.get("env"), outer | {"env": draft.env | around})
            context = outer | {"env": draft.env | env}
            if not may_hold(step.get("if"), context):
                continue
            keys = {
                **defaults,
                **_texts(
                    {key: step[key] for key in ("run", "shell", "working-directory") if key in step}, context
                ),
            }
            uses, given = scalar(step.get("uses")), _texts(step.get("with"), context)
            draft.outputs, known = {}, len(draft.kept)
            if "run" in keys and re.match(r"(ba)?sh\b", keys.get("shell") or "bash"):
                draft.run(keys["run"], keys.get("working-directory", ""), env)
            elif "run" in keys and re.match(r"python3?\b", keys["shell"]):
                script = shlex.join(["python3", "-c", keys["run"]])
                draft.run(script, keys.get("working-directory", ""), env)
            elif uses.startswith("./") and depth < _MAX_DEPTH:
                self._composite(draft, joined("", uses), given, context, env, depth)
            elif uses:
                actions.use(draft, uses, given, env)
            if scalar(step.get("continue-on-error")) == "true":
                draft.forgive(known)
            if draft.outputs:
                outer["steps"][scalar(step.get("id"))] = Open({"outputs": Open(draft.outputs)})

    def _composite(
        self,
        draft: Draft,
        folder: str,
        given: dict[str, str],
        outer: _Context,
        env: dict[str, str],
        depth: int,
    ) -> None:
        if file := self._reader.tasks.files.first(
            *(joined(folder, f"action.{end}") for end in ("yml", "yaml"))
        ):
            action = self._load(file)
            github = Open(outer["github"] | {"action_path": f"{self._checkout}/{folder}"})
            context = outer | {"inputs": _inputs(action.get("inputs"), outer) | given, "github": github}
            env = env | {"GITHUB_ACTION_PATH": github["action_path"]}
            self._steps(draft, dig(action, "runs", "steps"), context, {}, env, depth + 1)


def _texts(values: Any, context: _Context) -> dict[str, str]:
    pairs = list(mapping(values).items())[:200]
    return {name: scalar(filled(value, context)) for name, value in pairs}


def _inputs(declared: Any, context: _Context) -> dict[str, str]:
    return _texts({name: dig(one, "default") for name, one in mapping(declared).items()}, context)


def _entries(job: Any, context: _Context) -> list[dict[str, Any]]:
    matrix = filled(dig(job, "strategy", "matrix"), context)
    if isinstance(matrix, str):
        return [{"": UNKNOWN}]  # An earlier job computes it.
    axes = {key: filled(values, context) for key, values in list(mapping(matrix).items())[:20]}
    found = entries(axes)[:_MAX_VARIANTS]
    return [{key: filled(value, context) for key, value in list(entry.items())[:40]} for entry in found]
