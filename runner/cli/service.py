"""`serve`, `submit` and `heartbeat run`."""

import typer

app = typer.Typer()
