"""Sandboxes as containers, through Docker's API. Nothing outside this package knows Docker."""
