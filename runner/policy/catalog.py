"""The built-in actions and their params, for checking rules without loading the actions."""

import re
from collections.abc import Collection
from functools import lru_cache

from runner.config.forges import FORGES, RESERVED_FORGES

_SHARED = {
    "checkout": ("project", "ref", "fresh"),
    "commit": ("checkout_path", "branch", "message", "changed_files", "deleted"),
}
_ISSUES = {
    "list_issues": ("project", "state", "label", "offset"),
    "read_issue": ("project", "number", "skip_comments"),
    "comment": ("project", "on", "number", "body"),
    "review": ("project", "on", "number", "commit", "body"),
    "read_job_log": ("project", "number", "job", "offset"),
    "read_attachment": ("project", "on", "number", "file"),
}
_CREATE = ("project", "source_branch", "title", "description", "target_branch", "draft")
_EDIT = (*_CREATE, "number")
_READ = ("project", "number", "source_branch", "skip_comments", "diff_offset")

ACTIONS: dict[str, tuple[str, ...]] = {
    **{f"{system}:{name}": params for system in ("git", *FORGES) for name, params in _SHARED.items()},
    **{f"{forge}:{name}": params for forge in FORGES for name, params in _ISSUES.items()},
    **{
        f"{forge}:{verb}_{kind.request}": params
        for forge, kind in FORGES.items()
        for verb, params in (("create", _CREATE), ("edit", _EDIT), ("read", _READ))
    },
    "dev:agent": ("cwd", "task", "max_turns", "model", "also_read"),
    "dev:check": ("cwd",),
    "covey:wiki_search": ("query",),
    "covey:wiki_read": ("page",),
    "covey:wiki_write": ("page", "content"),
    "covey:wiki_append": ("page", "content"),
    "covey:create_task": ("task", "key"),
    "team:hire": ("name", "task", "budget_usd", "model"),
    "team:report": ("status", "text"),
    "team:status": (),
    "team:inbox": (),
    "team:message": ("member", "text", "wait"),
    "team:escalate": ("question",),
    "team:nudge": ("member", "text"),
    "team:transcript": ("member", "steps"),
    "team:reassign": ("member", "reason", "text", "budget_usd"),
    "team:dismiss": ("member", "reason"),
}

# A guard that holds back one of these holds back the action that does its work in another way.
# A check, for one, runs the repository's code as a sub-run does, and an edit could put any text into
# a request that was approved with another.
HELD_WITH = {
    "dev:check": ("dev:agent",),
    **{
        f"{forge}:{verb}": tuple(f"{forge}:{other}" for other in others)
        for forge, kind in FORGES.items()
        for verb, others in {
            "review": ["comment"],
            f"edit_{kind.request}": [f"create_{kind.request}"],
            "read_job_log": [f"read_{kind.request}"],
            "read_attachment": ["read_issue", f"read_{kind.request}"],
        }.items()
    },
}

SYSTEMS = frozenset(action.partition(":")[0] for action in ACTIONS) - (FORGES.keys() - RESERVED_FORGES)


def has_project(action: str) -> bool:
    return action.partition(":")[0] in ("dev", "git", *FORGES)


def writes_to_project(action: str) -> bool:
    """Any action on a project that is not known to only read it."""
    system, _, verb = action.partition(":")
    return has_project(action) and system != "dev" and not verb.startswith(("checkout", "list_", "read_"))


def is_bridged(action: str, servers: Collection[str] | None = None) -> bool:
    """Any system that is not built in is an MCP server. Where a forge has its name too, `servers` tells."""
    system = action.partition(":")[0]
    return system in servers if system in FORGES and servers is not None else system not in SYSTEMS


@lru_cache(maxsize=512)
def names_of(action: str, forge: str | None) -> tuple[str, ...]:
    """Every name under which rules apply to a call, so that an alias is no way round one."""
    system, _, verb = action.partition(":")
    names = [action]
    if system in ("git", *FORGES) and verb in _SHARED:
        names += [f"{other}:{verb}" for other in ("git", *([forge] if forge else RESERVED_FORGES))]
    elif system in FORGES and forge:
        own = re.sub("|".join(kind.request for kind in FORGES.values()), FORGES[forge].request, verb)
        names.append(f"{forge}:{own}")
    return tuple(dict.fromkeys(names))
