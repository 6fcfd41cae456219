"""`audit` and `init`."""

import typer

app = typer.Typer()
