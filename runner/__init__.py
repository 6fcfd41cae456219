"""covey-runner: a sandboxed task runner for Claude Code agents."""
