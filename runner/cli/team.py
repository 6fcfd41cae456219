"""`team start` and `team status`."""

import typer

app = typer.Typer()
