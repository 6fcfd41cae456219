"""`ls`, `logs` and `stop`."""

import typer

app = typer.Typer()
