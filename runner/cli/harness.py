"""`harness`."""

import typer

app = typer.Typer()
