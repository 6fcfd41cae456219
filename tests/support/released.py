"""The released main, installed from this repository's history."""

import subprocess
import sys
from pathlib import Path

RELEASE = "7274173"
_ROOT = Path(__file__).parents[2]


def released_command(folder):
    """The path of its `covey`, with the dependencies that it pinned."""
    source, venv = folder / "source", folder / "venv"
    source.mkdir(parents=True)
    archive = subprocess.check_output(["git", "-C", _ROOT, "archive", RELEASE])
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "-q", "-c", source / "constraints.txt", source], check=True)
    # Isolated, so that no PYTHONPATH leads it to the present source.
    (command := folder / "covey").write_text(f'#!/bin/sh\nexec {venv}/bin/python -I {venv}/bin/covey "$@"\n')
    command.chmod(0o755)
    return str(command)
