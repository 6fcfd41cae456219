"""Diffs, as pages show them."""
