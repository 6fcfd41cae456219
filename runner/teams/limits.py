"""The fixed bounds of a team. Those that an operator can set are in the policy's `[team]`."""

MAX_TASK = 20_000
MAX_TEXT = 6_000
"""Characters of a message or a report."""
MAX_SENT = 100
"""Messages, nudges and interim reports from one member."""
MAX_WAKINGS = 50
"""Of one member, each time the task is started."""
MAX_SUCCESSORS = 3
MAX_ALERTS = 5
"""About one silence, and about one member's loops."""
MAX_OVERLAP_NOTICES = 5
"""About one pair of members."""
LOOP_CALLS = 5

# Claude Code moves a hook's output of more than 10,000 characters into a file.
MAX_HOOK_BATCH = 9_000
MAX_PROMPT_BATCH = 40_000
MAX_TRANSCRIPT = 12_000
MAX_DIFF = 12_000
