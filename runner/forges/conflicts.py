"""Whether a request is in conflict, where its forge leaves that open. It blocks."""

from contextlib import suppress

from runner.base.errors import CoveyError
from runner.base.state import StateDir
from runner.checkout.core.git import object_format
from runner.checkout.core.source import Source
from runner.checkout.sources.lookup import source_of
from runner.checkout.sources.mirror import keeping_mirrors, mirror_path, open_mirror
from runner.checkout.sources.revision import COMMIT_ID
from runner.config.settings import Project, Settings
from runner.forges.interface import Request


def with_conflict(settings: Settings, project: Project, request: Request) -> Request:
    """Gitea's answer is the same for a conflict, a draft and a request that it is still looking at.

    Just after a push to the target it may also still say that there is none.
    """
    commits = [one for one in (request.target_commit, request.commit) if one and COMMIT_ID.fullmatch(one)]
    if project.forge != "gitea" or request.state != "open" or request.from_fork or len(commits) < 2:
        return request
    with suppress(CoveyError):
        source = source_of(project, settings)
        has_mirror = mirror_path(settings.state, source.name, source.url, object_format(commits[0])).exists()
        if has_mirror or request.has_conflict is None:
            return request.model_copy(update={"has_conflict": _conflicts(settings.state, source, commits)})
    return request


def _conflicts(state: StateDir, source: Source, commits: list[str]) -> bool | None:
    with keeping_mirrors(state), open_mirror(state, source, object_format(commits[0])) as mirror:
        if not all(mirror.holds(commit) or mirror.update(source, commit) for commit in commits):
            return None
        merged = mirror.git.attempt("merge-tree", "--write-tree", "--name-only", "--no-messages", *commits)
    return merged.returncode == 1 if merged.stdout else None
