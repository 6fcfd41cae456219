"""A user's name in the record: `ann`, `gitea:ann`, `oidc:ann@corp.example` or `uid 1000 (ann)`."""

import re


def spelled(user: str) -> str:
    """One spelling for each name. A uid stands for itself, whatever its login is."""
    return re.sub(r"^(uid \d+) \(.*", r"\1", user.casefold())


def kind_of(user: str) -> str:
    """The word before a colon or a space. It is empty for a user with a token."""
    return found[1] if (found := re.match(r"(\w+)[: ]", user)) else ""


def bare(user: str) -> str:
    """`ann`, for each of the four."""
    login = re.fullmatch(r"uid \d+ \((.*)\)", user)
    return (login[1] if login else user.rpartition(":")[2].partition("@")[0]).casefold()
