"""`show` and `timeline`."""

import typer

app = typer.Typer()
