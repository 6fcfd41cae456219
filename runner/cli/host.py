"""`doctor` and `image build`."""

import typer

app = typer.Typer()
