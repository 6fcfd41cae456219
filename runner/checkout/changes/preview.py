"""A diff for a person to read. It says what it leaves out."""

import re
from collections.abc import Sequence

from runner.checkout.changes.lists import DIFF
from runner.checkout.core.blobs import blob_sizes, read_blobs
from runner.checkout.core.git import Git
from runner.checkout.core.layout import Checkout
from runner.checkout.core.trees import differences, line_counts

_MOST_APART = 50
_MOST_NAMED = 1000
_SAMPLE_BYTES = 8000
_BINARY = re.compile(r"^index (\w+)\.\.(\w+).*\nBinary files .* differ$", re.MULTILINE)


def preview_diff(checkout: Checkout, tree: str, limit: int) -> str:
    """At most `limit` bytes of it, and a mark where it was cut."""
    return _diff(checkout, checkout.baseline, tree, limit, [], [])[0]


def diff_to_review(checkout: Checkout, old: str, tree: str, limit: int) -> str:
    """As `preview_diff`, and a file that was moved is shown as one."""
    return _diff(checkout, old, tree, limit, ["--find-renames"], [])[0]


def diff_to_approve(checkout: Checkout, old: str, tree: str, limit: int, first: Sequence[str] = ()) -> str:
    """All text is shown, or its file is named at the top. A binary file is named with its size.

    The paths in `first` lead, each with room of its own, so that no large file before them can hide them.
    Text with a NUL byte, which git takes for binary, is shown as text.
    """
    git, changed = checkout.git, differences(checkout.git, old, tree)
    binary = [path for path, lines in line_counts(git, old, tree).items() if lines is None]
    blobs = read_blobs(git, blob_sizes(git, (changed[path].new.id for path in binary)))
    texts = {id for id, data in blobs if _is_text(data[:_SAMPLE_BYTES])}
    disguised = [path for path in binary if changed[path].new.id in texts]
    leading = [path for path in dict.fromkeys(first) if path in changed][:_MOST_APART]
    apart = list(dict.fromkeys([*leading, *disguised[:_MOST_APART]]))
    parts, not_shown = [], {path for path in disguised if path not in apart}
    for path in apart:
        room = limit // 2 // len(leading) if path in leading else limit // 8 // len(disguised[:_MOST_APART])
        options = ["--text"] * (path in disguised)
        text, is_whole = _diff(checkout, old, tree, room, options, [f":(literal){path}"])
        parts.append(text)
        not_shown |= set() if is_whole else {path}
    excluded = [f":(literal,exclude){path}" for path in apart]
    text, is_whole = _diff(checkout, old, tree, limit // 2 if apart else limit, [], excluded)
    parts.insert(len(leading), text)
    if not is_whole:
        begun = text.count("\ndiff --git ")
        for path, change in changed.items():
            if path not in apart:
                # A file that becomes a link, or a link that becomes a file, has two headings.
                begun -= 1 + (len({change.old.mode[:2], change.new.mode[:2]} - {"00"}) > 1)
                not_shown |= {path} if begun < 0 else set()
    return _warning(checkout, sorted(not_shown)) + "".join(parts).replace("\r", "\\r")


def _is_text(sample: bytes) -> bool:
    """Whether a shell would run it, or it has few bytes that are neither text nor NUL."""
    text = sample.replace(b"\0", b"").decode(errors="replace")
    odd = len(re.findall(r"[\x01-\x08\x0e-\x1a\ufffd]", text))
    return sample.startswith(b"#!") or (odd * 20 < len(text) and len(text) * 3 > len(sample))


def _with_sizes(git: Git, diff: str) -> str:
    """Git only says that binary files differ. No line of a file can pass for that, as each has a prefix."""
    sizes = blob_sizes(git, {id for found in _BINARY.findall(diff) for id in found})

    def told(found: re.Match[str]) -> str:
        old, new = (f"{sizes[id]:,} bytes" if id in sizes else None for id in found.group(1, 2))
        size = f"{new}, was {old}" if old and new else f"new, {new}" if new else f"deleted, was {old}"
        return f"{found[0]}: {size}"

    return _BINARY.sub(told, diff)


def _warning(checkout: Checkout, paths: list[str]) -> str:
    lines = [f"[not shown in full: {path!r}]\n" for path in paths[:_MOST_NAMED]]
    more = f" So do {len(paths) - _MOST_NAMED} more files." * (len(paths) > _MOST_NAMED)
    advice = f"[Those go beyond what is shown.{more} `covey changes {checkout.path} --patch` has all.]\n"
    return "".join([*lines, advice]) if paths else ""


def _diff(
    checkout: Checkout, old: str, tree: str, limit: int, options: list[str], paths: list[str]
) -> tuple[str, bool]:
    """The text, and whether it is whole."""
    with checkout.scratch() as scratch:
        output = scratch / "diff"
        checkout.git.run(*DIFF, "--full-index", *options, f"--output={output}", old, tree, "--", *paths)
        with output.open("rb") as file:
            text = _with_sizes(checkout.git, file.read(limit).decode(errors="backslashreplace"))
        left = output.stat().st_size - limit
    return (f"{text}\n[cut: {left} more bytes]\n", False) if left > 0 else (text, True)
