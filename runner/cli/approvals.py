"""`approvals`, `approve` and `deny`."""

import typer

app = typer.Typer()
