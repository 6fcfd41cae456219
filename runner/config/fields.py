"""The value types that settings and policies share, and their errors in plain words."""

import difflib
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.base.tomlfile import Key, dotted
from runner.base.units import parse_duration, parse_size

STRICT = ConfigDict(
    frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, defer_build=True
)


class Misplaced(ValueError):
    """A validator's complaint about a key below the value that it was given."""

    def __init__(self, key: Key, cause: str) -> None:
        super().__init__(cause)
        self.key = key


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Write a number, not true or false.")
    return value


def _with_unit(parse: Callable[[str], float]) -> BeforeValidator:
    return BeforeValidator(
        lambda value: parse(value) if isinstance(value, str) else _number(value),
        json_schema_input_type=str | float,
    )


def listed(value: Any) -> Any:
    """One value where a list is expected is a list of one."""
    return [value] if isinstance(value, str | int | float) else value


def as_text(value: Any) -> Any:
    """`true` and `3` where text is expected. Not `3.10`, which TOML has already turned into 3.1."""
    return str(value).lower() if isinstance(value, int) else value


def _text(value: str) -> str:
    if not value.strip() or "\0" in value:
        raise ValueError("This is empty or holds a NUL. Give it a value, or remove the key.")
    return value.strip()


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("Write the name of a variable: letters, digits and _, with no $ and no value.")
    return name


def _no_nul(value: str) -> str:
    if "\0" in value:
        raise ValueError("A variable cannot hold a NUL. Remove it.")
    return value


NUMBER = BeforeValidator(_number)
Whole = Annotated[int, Field(ge=0, lt=1 << 31), NUMBER]
Count = Annotated[int, Field(ge=1, lt=1 << 31), NUMBER]
Port = Annotated[int, Field(ge=1, le=65535), NUMBER]
Amount = Annotated[float, Field(ge=0), NUMBER]
Size = Annotated[int, Field(ge=0, lt=1 << 62), _with_unit(parse_size)]
Duration = Annotated[float, Field(ge=0, le=100 * 365 * 86400), _with_unit(parse_duration)]
Kept = Annotated[Duration, BeforeValidator(lambda value: "36500d" if value == "forever" else value)]
Timeout = Annotated[float, Field(gt=0, le=100 * 365 * 86400), _with_unit(parse_duration)]
Text = Annotated[str, AfterValidator(_text)]
Variable = Annotated[str, AfterValidator(_variable)]
Value = Annotated[
    str, AfterValidator(_no_nul), BeforeValidator(as_text, json_schema_input_type=str | int | bool)
]
Words = Annotated[tuple[Text, ...], BeforeValidator(listed, json_schema_input_type=str | list[str])]


def suggestion(word: str, known: Iterable[str], *, list_all: bool = True) -> str:
    """A sentence that offers the nearest known word, or else all of them."""

    names = {name.lower(): name for name in known}
    plain = word.lower().replace("-", "_")
    near = difflib.get_close_matches(plain, names, 1) or [name for name in names if plain in name.split("_")]
    if near:
        return f"Did you mean {names[near[0]]}?"
    if not list_all:
        return ""
    return f"Choose from: {', '.join(names.values())}." if names else "There are none."


def explain_error(
    error: ValidationError, model: type[BaseModel], place: Callable[[Key], str], also: tuple[str, ...] = ()
) -> UsageError:
    """The first fault with its place. `also` names the top-level keys that the loader reads itself."""
    faults = error.errors(include_url=False)
    # A mistyped key also makes the right one go missing: name the cause.
    fault = next((fault for fault in faults if fault["type"] == "extra_forbidden"), faults[0])
    key: Key = tuple(part for part in fault["loc"] if part != "[key]")
    raised = fault.get("ctx", {}).get("error")
    if isinstance(raised, Misplaced):
        key = (*key, *raised.key)
    if raised:
        cause = str(raised)
    elif fault["type"] == "extra_forbidden":
        cause = unknown_key(model, key, also)
    elif key == ("version",):
        cause = "The file must begin with `version = 1`, the only version that this runner reads."
    else:
        cause = _CAUSES.get(fault["type"]) or re.sub(r"^Input should be", "This must be", fault["msg"]) + "."
    return UsageError(one_line(f"{place(key)}: {dotted(key)}: {cause}", 600))


_CAUSES = {
    "missing": "This key is required. Add it.",
    "string_type": "Write this as text, in quotes.",
    "too_short": "An empty list allows nothing. Add a value, or remove the entry.",
    "path_type": "Write a path in quotes.",
    "tuple_type": "Write a list: [a, b], or [[double brackets]] for a list of tables.",
    **dict.fromkeys(
        ("dict_type", "model_type"), "Write a table: { key = value }, or a [header] above its keys."
    ),
    **dict.fromkeys(("float_parsing", "float_type"), "Write a plain number, such as 10 or 2.5."),
    **dict.fromkeys(("int_parsing", "int_type", "int_from_float"), "Write a whole number."),
    **dict.fromkeys(("bool_parsing", "bool_type"), "Write true or false."),
}


def unknown_key(root: type[BaseModel], key: Key, also: tuple[str, ...] = ()) -> str:
    name = str(key[-1])
    homes = [table for table, model in _tables(root, ()) if name in _keys(model)]
    homes += [()] * (name in also)
    here = [model for table, model in _tables(root, ()) if _fits(table, key[:-1])]
    advice = suggestion(name, [*_keys(here[0] if here else root), *(also if len(key) == 1 else ())])
    if homes:
        places = (f"[{'.'.join(table)}]" if table else "the top, above the first table" for table in homes)
        advice = f"It belongs in {' or '.join(places)}."
    return f"Unknown key. {advice}"


def _keys(model: type[BaseModel]) -> list[str]:
    return [name for name, field in model.model_fields.items() if not is_internal(field.description)]


def is_internal(description: str | None) -> bool:
    return (description or "").startswith("Set by the loader")


def _fits(table: tuple[str, ...], key: Key) -> bool:
    names = [part for part in key if isinstance(part, str)]
    return len(table) == len(names) and all(a in (b, "NAME") for a, b in zip(table, names, strict=True))


def _tables(kind: Any, way: tuple[str, ...]) -> Iterable[tuple[tuple[str, ...], type[BaseModel]]]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        yield way, kind
        for name, field in kind.model_fields.items():
            yield from _tables(field.annotation, (*way, name))
    else:
        for inner in get_args(kind):
            yield from _tables(inner, (*way, "NAME") if get_origin(kind) is dict else way)
