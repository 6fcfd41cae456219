"""The built-in actions and their params, for checking rules without loading the actions."""

FORGES = ("gitlab", "github")

_SHARED = {
    "checkout": ("project", "ref", "fresh"),
    "commit": ("checkout_path", "branch", "message", "changed_files", "deleted"),
}
_ISSUES = {
    "list_issues": ("project",),
    "read_issue": ("project", "number"),
    "comment": ("project", "number", "body"),
}
_REQUEST = ("project", "branch", "target", "title", "description")

ACTIONS: dict[str, tuple[str, ...]] = {
    **{f"{system}:{name}": params for system in ("git", *FORGES) for name, params in _SHARED.items()},
    **{f"{forge}:{name}": params for forge in FORGES for name, params in _ISSUES.items()},
    "gitlab:create_merge_request": _REQUEST,
    "gitlab:read_merge_request": ("project", "number"),
    "github:create_pull_request": _REQUEST,
    "github:read_pull_request": ("project", "number"),
    "dev:agent": ("cwd", "task", "max_turns", "model"),
    "covey:wiki_search": ("query",),
    "covey:wiki_read": ("page",),
    "covey:wiki_write": ("page", "text"),
    "covey:wiki_append": ("page", "text"),
    "covey:create_task": ("task", "key"),
    "team:hire": ("name", "task", "budget_usd", "model"),
    "team:report": (),
    "team:status": (),
    "team:inbox": (),
    "team:message": (),
    "team:escalate": (),
    "team:nudge": (),
    "team:transcript": (),
    "team:reassign": (),
    "team:dismiss": (),
}

SYSTEMS = frozenset(action.partition(":")[0] for action in ACTIONS)


def is_bridged(action: str) -> bool:
    """Any system that is not built in is a bridged MCP server."""
    return action.partition(":")[0] not in SYSTEMS


def names_of(action: str, forge: str | None) -> tuple[str, ...]:
    """Every name under which rules apply to a call, so that an alias is no way round one."""
    system, _, verb = action.partition(":")
    names = [action]
    if system in ("git", *FORGES) and verb in _SHARED:
        names += [f"{other}:{verb}" for other in ("git", *([forge] if forge else FORGES))]
    elif system in FORGES and forge:
        own = verb.replace("_merge_", "_pull_") if forge == "github" else verb.replace("_pull_", "_merge_")
        names.append(f"{forge}:{own}")
    return tuple(dict.fromkeys(names))
