"""What `covey init --project` adds to the settings: the project, its triggers and, if need be, an agent."""

import re
from dataclasses import dataclass
from typing import Any

from runner.base.credentials import is_opaque, looks_secret
from runner.base.errors import UsageError
from runner.checkout.core.address import parse_address
from runner.checkout.sources.lookup import matching_project
from runner.config.settings import Settings
from runner.config.settings_values import NAME, NAME_RULE
from runner.install.pasted import Place
from runner.install.settings_file import SettingsFile, Table


@dataclass(frozen=True)
class Wish:
    """What the person has named. None leaves it to the settings, or to a default."""

    name: str | None = None
    forge: str | None = None
    token_env: str | None = None
    label: str | None = None
    budget_usd: float | None = None

    def __post_init__(self) -> None:
        if self.name is not None and not NAME.fullmatch(self.name):
            raise UsageError(f"That name cannot be a project's. {NAME_RULE}")
        if self.label is not None and not (self.label.strip() and self.label.isprintable()):
            raise UsageError("--label needs a name on one line, such as covey.")
        if (variable := self.token_env) is not None and (
            not re.fullmatch(r"[A-Za-z_]\w*", variable, re.ASCII)
            or looks_secret("", variable)
            or (is_opaque(variable) and not variable.isupper())
        ):
            raise UsageError(
                "--token-env takes the name of a variable, such as SHOP_TOKEN, with no $ and not its value."
            )


def add_project(file: SettingsFile, place: Place, wish: Wish) -> tuple[SettingsFile, str]:
    """The file with all that was missing, and the project's name."""
    settings = file.settings()
    name = _name(settings, place, wish.name)
    table, known = ("projects", name), settings.projects.get(name)
    if known:
        _require_same(file, table, known, forge=wish.forge, token_env=wish.token_env)
    # A listed project that has no forge stays so, unless the person asks for what needs one.
    forge = (known and known.forge) or (place.forge if not known or wish.forge or wish.label else None)
    if wish.label and not forge:
        raise UsageError(
            "A label needs a forge, and none is known at that address. Give the repository's address on "
            "its forge, with --forge github, gitlab or gitea."
        )
    keys: dict[str, Any] = {"url": place.url, "forge": forge, "token_env": wish.token_env}
    if forge and not (known and known.forge):
        keys["api_url"] = place.api_url
    if forge and not (wish.token_env or (known and (known.token_file or known.app_id))):
        keys["token_env"] = _token_variable(settings, name, place, forge)
    file = file.adding(table, _stated(keys))
    triggers = known and known.triggers
    if wish.budget_usd is not None and not (wish.label or triggers):
        raise UsageError("--budget is the money for each labelled issue. Add --label NAME.")
    keys = {"label": wish.label and wish.label.strip(), "budget_usd": wish.budget_usd}
    if triggers:
        _require_same(file, (*table, "triggers"), triggers, **keys)
    elif wish.label:
        file, keys["agent"] = _with_agent(file, name)
    return file.adding((*table, "triggers"), _stated(keys)), name


def _stated(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


def _name(settings: Settings, place: Place, named: str | None) -> str:
    address = parse_address(place.url)
    if not named and (listed := matching_project([address], settings.projects)):
        return listed.name
    name = named or re.sub(r"[^A-Za-z0-9._-]+", "-", address.name).lstrip("._-")[:64] or "project"
    if name not in settings.projects:
        if listed := matching_project([address], settings.projects):
            raise UsageError(f"That repository is the project {listed.name} already. Leave out --name.")
    elif not parse_address(settings.projects[name].url).same_repository(address):
        raise UsageError(f"The project {name} is another repository. Name this one with --name NAME.")
    return name


def _require_same(file: SettingsFile, table: Table, held: object, **wanted: object) -> None:
    for key, value in _stated(wanted).items():
        if getattr(held, key) not in (None, value):
            raise file.file.error(
                (*table, key),
                f"This is {getattr(held, key)} already, and `covey init` changes no value. Edit it there.",
            )


def _token_variable(settings: Settings, name: str, place: Place, forge: str) -> str:
    """Never one that is known to hold the token of another server, which this one would then be sent."""
    address = parse_address(place.url)
    # As the GitHub CLI does. Many shells have GITHUB_TOKEN set for github.com.
    usual = "GITHUB_ENTERPRISE_TOKEN" if forge == "github" and place.was_asked else f"{forge.upper()}_TOKEN"
    for other in settings.projects.values():
        if other.token_env == usual and not parse_address(other.url).same_server(address):
            return f"{forge}_{re.sub(r'[.-]', '_', name)}_token".upper()
    return usual


def _with_agent(file: SettingsFile, project: str) -> tuple[SettingsFile, str | None]:
    """The agent whose tasks the labels become; None for `default`."""
    settings = file.settings()
    able = [name for name, agent in settings.agents.items() if project in settings.projects_of(agent)]
    if "default" in able:
        return file, None
    if len(able) == 1:
        return file, able[0]
    name = project
    while name in settings.agents:
        name = f"{name}-issues"
    return file.adding(("agents", name), {"projects": [project]}), name
