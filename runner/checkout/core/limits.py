"""How much a run may change. Past a limit the lists carry a problem, and nothing more is read."""

MIB = 1 << 20

FILE_BYTES = 100 * MIB
TOTAL_BYTES = 1024 * MIB
CHANGED_FILES = 100_000
NEW_ENTRIES = 500_000
"""New files and directories that are looked at, ignored ones included. An ignored directory counts once."""
DEPTH = 64
PATH_BYTES = 2048
IGNORE_FILE_BYTES = MIB
IGNORE_TOTAL_BYTES = 32 * MIB
HINT_BYTES = 4 * MIB
GIT_SECONDS = 300
SUBMODULES = 200
SUBMODULE_DEPTH = 4
MAX_DIFF_BYTES = MIB
"""Of a diff that is stored for a person to read."""
MAX_REVIEWED_BYTES = 32 * MIB
"""Of the diff that a page reads from a checkout."""
MAX_REVIEWED_FILE_BYTES = 16 * MIB
