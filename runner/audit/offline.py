"""What the host would find out about a call before it judges it, as far as that needs no connection."""

import posixpath
from dataclasses import replace
from pathlib import Path

from runner.base.errors import RefusedError
from runner.checkout.core.address import parse_address
from runner.checkout.core.git import Git
from runner.checkout.core.source import HEADS
from runner.checkout.sources.mirror import mirror_path
from runner.checkout.sources.revision import TAGS
from runner.config.settings import Settings
from runner.permission.leads.branches import role_in_ci
from runner.permission.leads.held import Survey, state_of
from runner.permission.secrets import Search, known_values
from runner.policy.branches import usual_role
from runner.policy.catalog import writes_to_project
from runner.policy.guards import ActionCall, Concern

_LISTS = ("changed_files", "files", "deleted")


def as_judged(settings: Settings, call: ActionCall) -> ActionCall:
    """Each of its params is a list of texts. Raises RefusedError for a branch that no policy can open."""
    if call.bridged or not writes_to_project(call.action):
        return call
    search = Search(known_values(settings.secrets(), ()))
    for name, values in call.params.items():
        search.in_text(f"its {name}", "\n".join(values))
    if search.concern:
        call = replace(call, concerns=(Concern("secrets", search.concern),))
    return _as_pushed(settings, call) if call.action.endswith(":commit") else call


def _as_pushed(settings: Settings, call: ActionCall) -> ActionCall:
    named = (*call.paths, *(path for name in _LISTS for path in call.params.get(name, ())))
    call = replace(call, paths=tuple(map(posixpath.normpath, named)))
    branches = [branch.removeprefix(HEADS) for branch in call.params.get("branch", ())]
    roles = list(map(usual_role, branches))
    if known := _last_seen(settings, call.project):
        git, default = known
        for branch in branches:
            if HEADS + branch.lower() == default.lower() or git.commit_id(TAGS + branch):
                raise RefusedError(f"{branch} is the default branch or a tag, so it is never pushed to.")
        survey = Survey([state_of(git, default)])
        call = replace(call, links=survey.links(call.paths, survey.states[0], survey.states[0]))
        roles += (role_in_ci(reach, branch) for reach in survey.reaches for branch in branches)
    concerns = [Concern("branches", role) for role in roles if role]
    return replace(call, concerns=(*concerns[:1], *call.concerns))


def _last_seen(settings: Settings, name: str | None) -> tuple[Git, str] | None:
    """A local repository, or the mirror of an earlier checkout, with the ref of its default branch."""
    if not (project := settings.projects.get(name or "")):
        return None
    address, refs = parse_address(project.url), [f"{HEADS}main", f"{HEADS}master"]
    if address.scheme == "file" and Path(address.path).is_dir():
        git = Git.of_user(Path(address.path))
        refs.insert(0, git.text("symbolic-ref", "HEAD", ok=(0, 128)))
    else:
        git = Git.at(mirror_path(settings.state, project.name, address.url, "sha1"))
    return next(((git, ref) for ref in refs if ref and git.commit_id(ref)), None)
