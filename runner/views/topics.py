"""The address of the issue or the pull request that a task was started for."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from runner.store.task_request import TaskRequest

if TYPE_CHECKING:
    from runner.config.settings import Project

_TOPIC = re.compile(r"(.+)([#!])(\d+)")
_REQUEST_URL = re.compile(r"(https?://.+?)/(-/merge_requests|pulls?)/\d+")
_WEB_REMOTE = re.compile(r"(https?://)(?:[^/]*@)?(.+?)(?:\.git)?/*")
_REQUEST_PATHS = {"gitlab": "-/merge_requests", "github": "pull", "gitea": "pulls"}


def topic_url(
    request: TaskRequest, requests: Mapping[tuple[str, int], str], project: "Project | None" = None
) -> str | None:
    """Earlier releases did not store it, so it is worked out from a pull request's URL or the project's."""
    if request.topic_url or not (topic := _TOPIC.fullmatch(request.topic)):
        return request.topic_url if request.topic_url.startswith(("https://", "http://")) else None
    name, mark, number = topic.groups()
    own = (_REQUEST_URL.fullmatch(url) for (where, _), url in requests.items() if where == name)
    if found := next(filter(None, own), None):
        home, path = found.groups()
    elif project and project.forge and (remote := _WEB_REMOTE.fullmatch(project.url)):
        home, path = "".join(remote.groups()), _REQUEST_PATHS[project.forge]
    else:
        return None
    return f"{home}/{path if mark == '!' else re.sub(r'[a-z_]+$', 'issues', path)}/{number}"
