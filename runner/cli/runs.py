"""`run`, `code`, `exec` and `resume`."""

import typer

app = typer.Typer()
