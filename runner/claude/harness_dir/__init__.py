"""A team's own harness: what is taken from its folder, and how that reaches Claude Code."""
