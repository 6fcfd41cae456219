"""What we know about Claude Code: arguments, environment, harness modes and its stream."""
