"""Sandboxes as Docker containers. Nothing outside this package knows Docker."""
