"""The `[people.NAME]` tables of the settings."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from runner.base.user_names import spelled
from runner.config.fields import STRICT, Misplaced, Text, listed
from runner.config.forges import FORGES


def _alias(alias: str) -> str:
    ways = ("oidc", *FORGES)
    if not re.fullmatch(rf"({'|'.join(ways)}):[^\s@].*|uid \d+( \(.+\))?|[A-Za-z0-9][\w.-]*", alias, re.I):
        raise ValueError(
            f'Write a user\'s name, "uid 1000", or a name after {", ".join(f"{way}:" for way in ways)}'
        )
    return alias


_Aliases = Annotated[tuple[Annotated[Text, AfterValidator(_alias)], ...], BeforeValidator(listed)]


class Names(BaseModel):
    model_config = STRICT

    aliases: _Aliases = Field((), description="The person's other names, such as gitea:ann")


def owners(people: Mapping[str, Names]) -> dict[str, str]:
    """Whose each name is. Raises where two people claim one."""
    found: dict[str, str] = {}
    for person, names in people.items():
        for name in (person, *names.aliases):
            if (first := found.setdefault(spelled(name), person)) != person:
                raise Misplaced(
                    ("people", person), f"{name} is a name of {first} too. Give it to one person."
                )
    return found
