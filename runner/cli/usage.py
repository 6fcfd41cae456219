"""How a command's help is laid out."""

from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand


class PlainCommand(TyperCommand):
    """Its help shows REPO and NAME, where Typer's shows {repo} and <str>."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (param for param in self.params if isinstance(param, TyperArgument))
        return ["[OPTIONS]", *map(_in_usage, arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for param in self.get_params(ctx):
            if isinstance(param, TyperArgument):
                sections["Arguments"].append((_name(param), param.help or ""))
            elif record := param.get_help_record(ctx):
                flags, has_type, kind = record[0].partition(" <")
                value = kind.rstrip(">") if "|" in kind else "N" if "int" in kind else _name(param)
                sections["Options"].append((f"{flags} {value}" if has_type else flags, record[1]))
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def _name(param: Any) -> str:
    return str(param.metavar or param.name.upper())


def _in_usage(argument: TyperArgument) -> str:
    name = _name(argument) + "..." * (argument.nargs != 1 and not _name(argument).endswith(("...", "TARGET")))
    return name if argument.required or name.startswith(("[", "TEXT")) else f"[{name}]"


class Commands(typer.Typer):
    def command(self, name: str | None = None, **options: Any) -> Any:
        return super().command(name, cls=PlainCommand, **options)
