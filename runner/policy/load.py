"""Reads a policy file, and those that it extends."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from runner.base.errors import UsageError
from runner.base.state import shipped
from runner.base.tomlfile import Key, TomlFile, dotted, merged, read_toml
from runner.config.fields import explain_error, suggestion, unknown_key
from runner.config.locate import anchored
from runner.policy.hosts import join_authority
from runner.policy.tables import Forward, Policy, Section, forwards_of

_MAX_EXTENDS = 8
# These lists add up over `extends`, so a policy cannot drop a guard that it inherits.
_RULE_LISTS: tuple[tuple[str, ...], ...] = (*((name, "egress") for name in get_args(Section)), ("guard",))
_LOADER_KEYS = ("name", "chosen_by", "origins", "texts")
_LOADER_RULE_KEYS = ("origin", "imposed")


def shipped_names() -> list[str]:
    return sorted(path.stem for path in shipped("policies").glob("*.toml"))


def load_policy(name_or_path: str | Path) -> Policy:
    """A shipped policy by its name, or a file. Raises UsageError with file, line and cause."""
    name = _identify(name_or_path, Path())
    policy = Policy.model_validate({**_stated(name, ()), "name": name})
    _refuse_clashing_forwards(policy)
    return policy


def _refuse_clashing_forwards(policy: Policy) -> None:
    """Only the whole policy shows a clash, as lists add up over `extends` and setup has the sub-run's too."""
    for section in get_args(Section):
        rules = forwards_of(policy.egress(section))
        taken: dict[int, Forward] = {}
        for forward, rule in rules.items():
            if (first := taken.setdefault(forward.local_port, forward)) != forward:
                raise UsageError(
                    f"{rule.origin}: forward: Port {forward.local_port} already leads to "
                    f"{join_authority(first.host, first.port)}, by {rules[first].origin}. Choose another."
                )


def _identify(reference: str | Path, folder: Path) -> str:
    """A shipped policy's name, or an absolute path."""
    names = shipped_names()
    if reference in names:
        return str(reference)
    path = anchored(reference, folder).absolute()
    if not reference or not os.path.exists(path):
        advice = "Check the path." if path.suffix else suggestion(path.name, names)
        raise UsageError(f"There is no policy file {path}, and no shipped policy of that name. {advice}")
    return str(path)


def _stated(name: str, children: tuple[Path, ...]) -> dict[str, Any]:
    """What a file says, over what its parents say, without the defaults."""
    is_file = os.path.isabs(name)
    path = Path(name) if is_file else shipped("policies") / f"{name}.toml"
    file = read_toml(path, name if is_file else f"policies/{name}.toml")
    own = _own(file)
    if "extends" not in file.data:
        return own
    reference, chain = file.data["extends"], (*children, path.resolve())
    if not isinstance(reference, str):
        raise file.error(("extends",), "Name one policy, in quotes.")
    try:
        parent_name = _identify(reference, path.parent)
    except UsageError as error:
        raise file.error(("extends",), str(error)) from None
    if os.path.isabs(parent_name) and Path(parent_name).resolve() in chain:
        raise file.error(("extends",), f"{reference} leads back to this file. Break the circle.")
    if len(chain) > _MAX_EXTENDS:
        raise file.error(("extends",), f"At most {_MAX_EXTENDS} policies can extend one another. Merge some.")
    parent = _stated(parent_name, chain)
    for key in _RULE_LISTS:
        _rules(own, key)[:0] = _rules(parent, key)
    return merged(parent, own)


def _own(file: TomlFile) -> dict[str, Any]:
    data = {key: value for key, value in file.data.items() if key != "extends"}
    for key in file.lines:
        in_rule = key[:-2] in _RULE_LISTS and key[-1] in _LOADER_RULE_KEYS
        if in_rule or (len(key) == 1 and key[0] in _LOADER_KEYS):
            raise file.error(key, unknown_key(Policy, key))
    try:
        policy = Policy.model_validate(data)
    except ValidationError as error:
        raise explain_error(error, Policy, file.place, also=("extends",)) from None
    own = policy.model_dump(mode="json", exclude_unset=True)
    if ("outer", "limits") in file.lines and ("outer", "limits", "timeout") not in file.lines:
        del own["outer"]["limits"]["timeout"]  # A default, which must not hide the parent's value.
    for key in _RULE_LISTS:
        for index, rule in enumerate(_rules(own, key)):
            rule["origin"] = file.place((*key, index))
    origins = {dotted(key): file.place(key) for key in _values(file.data, ())}
    return {**own, "origins": origins, "texts": {file.label: file.text}}


def _rules(data: dict[str, Any], key: tuple[str, ...]) -> list[dict[str, Any]]:
    for table in key[:-1]:
        data = data.setdefault(table, {})
    rules: list[dict[str, Any]] = data.setdefault(key[-1], [])
    return rules


def _values(table: dict[str, Any], way: Key) -> Iterator[Key]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _values(value, (*way, name))
        else:
            yield (*way, name)
