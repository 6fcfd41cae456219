"""Sandboxes as pods. Nothing outside this package knows Kubernetes."""
