"""The globs of a policy: `*` is any text, slashes and newlines too, and `?` is one character."""

import fnmatch
import re
from collections.abc import Iterable
from functools import lru_cache

MAX_LENGTH = 256


def checked(glob: str) -> str:
    """Refuses the syntax of other globs, which would otherwise match nothing in silence."""
    if re.search(r"\[|\{.*,.*\}|^!", glob):
        raise ValueError(
            f"{glob!r}: a glob knows only * and ?. List alternatives, and write ? for a literal [, {{ or !."
        )
    if len(glob) > MAX_LENGTH or glob.count("**/") > 4:
        raise ValueError(f"A glob has at most {MAX_LENGTH} characters, and **/ four times. Shorten it.")
    return glob


@lru_cache(maxsize=4096)
def _compiled(globs: tuple[str, ...], any_case: bool, is_short: bool) -> re.Pattern[str]:
    # fnmatch's patterns do not backtrack, so a long value from a container cannot stall the host.
    # In a short one, hundreds of globs that begin with `*/` share one search for the slashes.
    tails = [glob[2:] for glob in globs if is_short and glob.startswith("*/")]
    patterns = [fnmatch.translate(glob) for glob in globs if not (tails and glob.startswith("*/"))]
    patterns += [f"(?s:.*/)(?:{'|'.join(map(fnmatch.translate, tails))})"] if tails else []
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE if any_case else 0)


def matches(globs: Iterable[str], text: str, *, any_case: bool = False) -> bool:
    return bool(_compiled(tuple(globs), any_case, len(text) <= MAX_LENGTH).match(text))


def covers(wide: str, narrow: str) -> bool:
    """True only if all that `narrow` matches, `wide` matches too. It may miss a rare case."""
    # A star of the narrow glob is a character that nothing but a star can stand for.
    reached = {0}
    for symbol in wide:
        if symbol == "*":
            reached = set(range(min(reached), len(narrow) + 1))
        else:
            reached = {
                at + 1
                for at in reached
                if at < len(narrow) and narrow[at] != "*" and symbol in ("?", narrow[at])
            }
        if not reached:
            return False
    return len(narrow) in reached


def all_covered(wide: Iterable[str], narrow: Iterable[str]) -> bool:
    wide = tuple(wide)
    return all(inner in wide or any(covers(outer, inner) for outer in wide) for inner in narrow)


def common(first: str, second: str) -> tuple[str, ...]:
    """Globs for text that both match. Never more than that, and less only where both have inner stars."""
    if covers(first, second):
        return (second,)
    if covers(second, first):
        return (first,)
    # One glob, put in the place of a star of the other: `claude-*` and `*-4` give `claude-*-4`.
    mixed = (
        re.sub(r"\*+", "*", outer[:at] + inner + outer[at + 1 :])
        for outer, inner in ((first, second), (second, first))
        for at, symbol in enumerate(outer)
        if symbol == "*"
    )
    return tuple(dict.fromkeys(glob for glob in mixed if covers(first, glob) and covers(second, glob)))


def may_overlap(first: str, second: str) -> bool:
    """False only if no text matches both, in any letter case."""
    one, other = (re.split(r"[*?]", glob.lower()) for glob in (first, second))
    if not (first + second).isascii():
        return True
    if len(one) == 1 or len(other) == 1:
        return matches([first], second, any_case=True) or matches([second], first, any_case=True)
    starts = one[0].startswith(other[0]) or other[0].startswith(one[0])
    return starts and (one[-1].endswith(other[-1]) or other[-1].endswith(one[-1]))


def sample(glob: str, filler: str = "x") -> str:
    """A text that the glob matches."""
    return re.sub(r"\*+", filler, glob).replace("?", filler[:1] or "x")
