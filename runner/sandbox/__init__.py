"""Containers, mounts, sockets and the image. Nothing outside this package knows Docker."""
