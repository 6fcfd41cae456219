"""`policy show`, `explain`, `check` and `diff`."""

import typer

app = typer.Typer()
