"""`checkout`, `changes` and `apply`."""

import typer

app = typer.Typer()
