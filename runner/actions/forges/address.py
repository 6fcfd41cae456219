"""Where a project's API is, worked out from its git URL."""

from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from runner.checkout.address import Address, parse_address
from runner.credentials import without_userinfo
from runner.errors import UsageError
from runner.settings import Project

# The hosted services' other names for git traffic.
_ALIASES = {"ssh.github.com": "github.com", "www.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}


@dataclass(frozen=True)
class ApiAddress:
    api: str
    """Such as https://git.example.com/api/v4."""
    path: str
    """Such as team/backend/shop."""


def address_of(project: Project) -> ApiAddress:
    git = parse_address(project.url)
    api = without_userinfo(project.api_url).rstrip("/") if project.api_url else _usual_api(project, git)
    path = unquote(git.path).strip("/").removesuffix(".git")
    if project.forge == "gitlab":
        root = api.removesuffix("/api/v4")
        api = f"{root}/api/v4"
        # A GitLab under a sub-path has it in its web URLs, but not in its ssh URLs or project paths.
        path = path.removeprefix(urlsplit(root).path.strip("/") + "/") if git.is_web else path
    parts = path.split("/")
    too_deep = project.forge == "github" and len(parts) > 2
    if not git.host or len(parts) < 2 or too_deep or {"", ".", ".."} & set(parts):
        raise UsageError(
            f"The url of project {project.name} does not name a server and a repository such as team/shop. "
            f"Use the URL that {project.forge} offers for cloning."
        )
    return ApiAddress(api, path)


def _usual_api(project: Project, git: Address) -> str:
    host = _ALIASES.get(git.host, git.host)
    root = git.origin if git.is_web else f"https://{host}"
    if project.forge == "gitlab":
        return f"{root}/api/v4"
    return f"https://api.{host}" if host == "github.com" or host.endswith(".ghe.com") else f"{root}/api/v3"
