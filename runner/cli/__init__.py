"""The `covey` command: each module parses, calls and prints."""
