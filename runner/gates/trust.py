"""Whose certificates the host accepts when it connects out."""

import ssl
from pathlib import Path

from runner.errors import UsageError


def tls_context(*ca_files: Path | None) -> ssl.SSLContext:
    """Trusts these authorities as well as the system's."""
    context = ssl.create_default_context()
    for path in filter(None, ca_files):
        try:
            context.load_verify_locations(path)
        except OSError as error:
            raise UsageError(
                f"Cannot read certificates from {path}: {error.strerror}. Set ca_file to a PEM file."
            ) from error
    return context
