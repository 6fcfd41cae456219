"""What a sandbox may send to a person's terminal: it can draw, and nothing else."""

import codecs
import re

_LONGEST_SEQUENCE = 4096
_SEQUENCE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"
    r"|\x1b[\]PX^_k][^\x07\x1b]*(?:\x07|\x1b\\)"  # With a text, such as for the clipboard or the title.
    r"|\x1b(?![\[\]PX^_k])[ -/]*[0-~]"
    r"|(?P<begun>\x1b(?:\[[0-?]*[ -/]*|[\]PX^_k][^\x07\x1b]*\x1b?|[ -/]*)\Z)"
    r"|[\x05\x0e\x1b\x80-\x9f]"
)
_DRAWS = re.compile(
    r"\x1b[78=>DEM]|\x1b\(B"
    r"|\x1b\[[\d;:]*[@A-HJ-MPSTXZ`abdfmrsu]"
    r"|\x1b\[(?:4[hl]|6n|0?c|\d? q)"  # Insert mode, the cursor's place and shape, and the kind of terminal.
    r"|\x1b\[\?(?:(?:1|7|12|25|100[0-6]|1049|2004|2026);?)+[hl]"
)
_FULL_SCREEN = re.compile(r"\x1b\[\?[\d;]*1049[\d;]*([hl])")
_USUAL_MODES = (
    "\x1b[?1;1000;1001;1002;1003;1004;1005;1006;2004;2026l\x1b[?7;25h"
    "\x1b[4l\x1b>\x1b[0m\x1b[0 q\x1b7\x1b[r\x1b8"
)


class Screen:
    """No sequence gets through that reaches the clipboard, a file or the window, or that types text."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._begun = ""
        self._is_full = False

    def filtered(self, chunk: bytes) -> bytes:
        text, self._begun = self._begun + self._decoder.decode(chunk), ""
        return _SEQUENCE.sub(self._kept, text).encode()

    def reset(self) -> bytes:
        """Undoes what a program that was killed has left switched on."""
        was_full, self._is_full, self._begun = self._is_full, False, ""
        return ("\x1b[?1049l" * was_full + _USUAL_MODES).encode()

    def _kept(self, found: re.Match[str]) -> str:
        if found["begun"] and len(found[0]) < _LONGEST_SEQUENCE:
            self._begun = found[0]
        if not _DRAWS.fullmatch(found[0]):
            return ""
        if switched := _FULL_SCREEN.fullmatch(found[0]):
            self._is_full = switched[1] == "h"
        return found[0]
