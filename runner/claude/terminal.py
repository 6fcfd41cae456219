"""What Claude Code needs to open its own terminal with no dialog. tests/claude/README.md has the facts."""

import os
from collections.abc import AsyncIterator
from typing import Any, Protocol

from runner.providers.credential import PLACEHOLDER

STATUS_FILE = "/tmp/.covey-status"

TERMINAL_ENV = {
    "TERM": "xterm-256color",
    # Each of these asks the model for something that nobody has asked for.
    "CLAUDE_CODE_DISABLE_TERMINAL_TITLE": "1",
    "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "0",
    "CLAUDE_CODE_ENABLE_AWAY_SUMMARY": "0",
    # It would clone that from GitHub.
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
    # Its conversations would run in the background, and end with the sandbox.
    "CLAUDE_CODE_DISABLE_AGENT_VIEW": "1",
    # The full screen takes the mouse and copies through the clipboard, which no sandbox may write to.
    "CLAUDE_CODE_DISABLE_ALTERNATE_SCREEN": "1",
}
TERMINAL_SETTINGS = {
    "skipDangerousModePermissionPrompt": True,
    "statusLine": {"type": "command", "command": f"/bin/cat {STATUS_FILE}", "refreshInterval": 2},
}


class Terminal(Protocol):
    """A person's terminal, joined to one that is made inside the sandbox."""

    user: str

    def size(self) -> os.terminal_size: ...

    def keys(self) -> AsyncIterator[bytes]:
        """Takes the keyboard, until `release`."""

    async def show(self, chunk: bytes) -> None: ...

    def release(self) -> None:
        """Puts the terminal's modes back."""


def answered_dialogs(folders: list[str]) -> dict[str, Any]:
    """For `.claude.json`. Imports from outside the checkout stay off, as they are in any other run."""
    project = {"hasTrustDialogAccepted": True, "hasClaudeMdExternalIncludesWarningShown": True}
    return {
        "hasCompletedOnboarding": True,
        "hasAcknowledgedCostThreshold": True,
        "customApiKeyResponses": {"approved": [PLACEHOLDER]},
        "projects": dict.fromkeys(folders, project),
    }
