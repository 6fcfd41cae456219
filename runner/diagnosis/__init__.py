"""Tries this host for real: `covey doctor`, and the self-test of another Claude Code."""
