"""Talks to a source: its credentials, its refs, and what to tell the user when that fails."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from runner.base.credentials import scrubbed
from runner.base.errors import OutageError, TargetError, UsageError, is_no_room
from runner.checkout.core.address import parse_address
from runner.checkout.core.git import Git, GitError, init_bare, object_format
from runner.checkout.core.source import HEADS, Source
from runner.checkout.sources.local_access import write_problem
from runner.config.secret_source import MINTED

ATTEMPTS = 3
SILENT_SECONDS = 15
"""How long a server may say nothing when it is only asked for its refs."""
_SILENT_AT_WORK_SECONDS = 60

# printf is built into the shell, so the token is in no argument list. Unlike a fixed header, a helper
# is asked again for each host that a redirect leads to, and this one is configured for one host.
_HELPER = '!f() { printf "username=%s\\npassword=%s\\n" "$COVEY_GIT_USER" "$COVEY_GIT_TOKEN"; }; f'
# The user named this repository, and upload-pack runs nothing that a repository configures.
_LOCAL_UPLOAD = "--upload-pack=git -c 'safe.directory=*' upload-pack"
_TRANSIENT = re.compile(
    r"error: (429|5\d\d)|HTTP (429|5\d\d)|Connection reset|early EOF|Empty reply"
    r"|unexpected disconnect|hung up unexpectedly|Temporary failure|transfer closed"
    r"|Recv failure|Send failure|was not closed cleanly|Broken pipe"
)
_UNREACHABLE = re.compile(
    r"Failed to connect|[Cc]onnect to host|Could not resolve|Connection (refused|closed)|closed by remote"
    r"|SSL_ERROR_SYSCALL|unexpected eof|non-properly terminated|Couldn't connect|Error in the pull function"
    r"|(tunnel failed, response|Received HTTP code) 5\d\d|(?i:too many requests|service unavailable)"
    r"|Internal API (unreachable|error)|(?i:temporarily|currently) unavailable"
)
# One wait for a silent server is enough, so this is not tried again at once.
_SILENT = re.compile(r"timed out|too slow|not responding|did not end within|Timeout was reached")
_ADVICE = {
    r"HTTP 413|error: 413": "The server takes no push of this size",
    r"\[remote rejected\]": "That is a rule of the server, so do not try the same again",
    r"Authentication failed|could not read Username|error: 40[13]": "Check the project's token",
    r"certificate|CAfile": "Set ca_file to the certificate of the server's CA",
    r"Host key verification": "Add the server's key to known_hosts",
    r"Permission denied \(": "Check the project's ssh_key",
}


@dataclass(frozen=True)
class Refs:
    ids: Mapping[str, str]
    head: str | None
    """The branch that HEAD names, where the source tells."""
    object_format: str
    unborn_head: str | None = None
    """The branch that a local source's HEAD names, where that has no commit yet."""

    @property
    def default_branch(self) -> str | None:
        """HEAD's branch. A bare repository's HEAD often names one that was never pushed."""
        if self.head or "HEAD" in self.ids:
            return self.head
        branches = [name.removeprefix(HEADS) for name in self.ids if name.startswith(HEADS)]
        if len(branches) <= 1:
            return branches[0] if branches else self.unborn_head or "main"
        return next((name for name in ("main", "master") if name in branches), None)


def list_refs(source: Source, *patterns: str) -> Refs:
    """HEAD, the branches, and the refs that match a pattern."""
    listing = download(
        _brief(Git.at(None), source), source, ["ls-remote", "--symref"], "HEAD", f"{HEADS}*", *patterns
    )
    ids, head = {}, None
    for line in listing.split("\n") if listing else ():
        value, _, name = line.partition("\t")
        if not value.startswith("ref: "):
            ids[name] = value
        elif name == "HEAD":
            head = value.removeprefix(f"ref: {HEADS}")
    if "HEAD" not in ids and source.is_local:
        local = Git.of_user(Path(source.url))
        unborn = local.text("symbolic-ref", "HEAD").removeprefix(HEADS)
        return Refs(ids, None, local.text("rev-parse", "--show-object-format"), unborn)
    return Refs(ids, head, object_format(next(iter(ids.values()), "")))


def try_a_push(source: Source) -> None:
    """Ask the server's side for pushes, which can be down alone. Nothing is changed."""
    with TemporaryDirectory() as empty:
        git = connected(_brief(init_bare(Path(empty), "sha1"), source), source)
        try:
            git.run("push", "--dry-run", "--", source.url, ":refs/covey/probe")
        except GitError as error:
            raise explained(error, source, "push to") from None


def _brief(git: Git, source: Source) -> Git:
    """Git has no limit of its own on connecting, or on a command that hangs behind SSH."""
    git = git.with_config({"http.lowSpeedTime": str(SILENT_SECONDS)})
    return git if source.is_local else replace(git, timeout=3 * SILENT_SECONDS)


def fetch(git: Git, source: Source, *refspecs: str) -> None:
    options = ["--quiet", "--prune", "--no-tags", "--update-shallow", "--no-write-fetch-head"]
    download(git, source, ["fetch", *options, "--no-recurse-submodules"], *refspecs)


def download(git: Git, source: Source, command: list[str], *refs: str) -> str:
    """Run a command that only reads from the source, again if the network failed it."""
    args = [*command, *([_LOCAL_UPLOAD] if source.is_local else []), "--", source.url, *refs]
    git = connected(git, source)
    try:
        return git.text(*args) if source.is_local else _with_retries(git, args)
    except GitError as error:
        raise explained(error, source, "read") from None


def is_transient(error: BaseException) -> bool:
    return (
        isinstance(error, GitError)
        and bool(_TRANSIENT.search(error.stderr))
        and not _SILENT.search(error.stderr)
    )


def _with_retries(git: Git, args: list[str]) -> str:
    from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

    retrying = Retrying(
        retry=retry_if_exception(is_transient),
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_exponential(multiplier=0.5),
        reraise=True,
    )
    return retrying(git.text, *args)


def explained(error: GitError, source: Source, verb: str) -> TargetError:
    advice = next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, error.stderr)), None)
    if verb.startswith("push"):
        advice = write_problem(source.url) or advice
    is_outage = not advice and any(
        signs.search(error.stderr) for signs in (_TRANSIENT, _UNREACHABLE, _SILENT)
    )
    if re.search("rate limit", error.stderr, re.IGNORECASE):  # GitHub says so with a 403.
        advice, is_outage = "Try again later", True
    advice = advice or "Check the address and the server, then try again"
    said = scrubbed(error.stderr, filter(None, (source.token, *MINTED.copy())))
    reason = GitError(verb, re.sub(r"(?<=://)[^/\s]*:[^/\s]*@", "", said)).reason
    message = f"Cannot {verb} {source.url}: {reason}. {advice}."
    if is_outage and not is_no_room(error):
        return OutageError(message).of(source.project, "fetch" if verb == "read" else "push")
    return TargetError(message)


def connected(git: Git, source: Source) -> Git:
    """Git with this source's protocol and credentials, and no other's."""
    address = parse_address(source.url)
    git = replace(git, interruptible=True)
    git = git.with_env(GIT_ALLOW_PROTOCOL="http:https" if address.scheme == "http" else address.scheme)
    if address.scheme == "ssh":
        return _over_ssh(git, source)
    if not address.is_web:
        return git
    git = git.with_config(
        {"http.lowSpeedLimit": "1", "http.lowSpeedTime": str(_SILENT_AT_WORK_SECONDS), **git.config}
    )
    if not source.follow_redirects:
        git = git.with_config({"http.followRedirects": "false"})
    git = git.with_env(**source.outbound.git_env(source.url))
    if token := source.issue_token() if source.issue_token else source.token:
        if not (source.username + token).isprintable():
            raise UsageError(f"The token for {source.url} holds a control character. Store it on one line.")
        git = git.with_env(COVEY_GIT_USER=source.username, COVEY_GIT_TOKEN=token)
        git = git.with_config({f"credential.{address.origin}.helper": _HELPER})
    return git


def _over_ssh(git: Git, source: Source) -> Git:
    options = ["BatchMode=yes", "StrictHostKeyChecking=yes", "ForwardAgent=no", "LogLevel=ERROR"]
    options += [f"ConnectTimeout={SILENT_SECONDS}", f"ServerAliveInterval={SILENT_SECONDS}"]
    if source.known_hosts:
        options += [f"UserKnownHostsFile={_ssh_path(source.known_hosts)}", "UpdateHostKeys=no"]
    if source.ssh_key:
        options += [f"IdentityFile={_ssh_path(source.ssh_key)}", "IdentitiesOnly=yes"]
    elif agent := os.environ.get("SSH_AUTH_SOCK"):
        git = git.with_env(SSH_AUTH_SOCK=agent)
    command = shlex.join(["ssh", *(f"-o{option}" for option in options)])
    return git.with_env(GIT_SSH_COMMAND=command, GIT_SSH_VARIANT="ssh")


def _ssh_path(path: Path) -> str:
    """ssh splits an option's value at spaces, and expands `%`."""
    return '"' + str(path.absolute()).replace("%", "%%") + '"'
