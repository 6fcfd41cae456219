"""Keeps a test's failure a failure, though its statement runs apart from the rest of CI's script."""

import re
from collections.abc import Callable, Sequence

from runner.environments.stated.shell import Statement, assigned_in, fallbacks, split_at

IsTest = Callable[[str], bool]

_MOST_FALLBACKS = 20
_CAN_FAIL = re.compile(r"\b(exit|return)\b(?! +0\b)|\bfalse\b(?<!=false)|^[({ ]*(\[|test |grep )")
_TIDIES = re.compile(r"(?:^|[;\n({]|\b(?:do|then|else) )\s*(rm|mkdir|p?kill|cat|cp|mv|ls|grep) [^;\n]*$")
_ASKS = re.compile(r"(?s)if +(! +)?([^;\n]+)[;\n]\s*then\s(.*)\bfi")
_WRITTEN = re.compile(r"""(?:>>? *|\btee (?:-a )?)["']?(?!/dev/)([\w./-]+)""")
_OWN_OUTPUT = re.compile(r"\$\([^()\n]*?(?<![\w/-])(python3?|node|java|(go|cargo) run|\./[\w./-]+) ")
_CONDITIONS = ("grep", "egrep", "test", "[", "[[", "jq")


def unforgiving(statement: Statement, later: Sequence[Statement], is_test: IsTest) -> list[str]:
    """What stands for a statement with tests. `later` are the statements after it in its script."""
    if "&" in statement.marks:
        is_awaited = _is_awaited(statement, later)
        pieces = [one.text for one in split_at(statement.text, "&")]
        behind = len(pieces) - (not statement.text.endswith("&"))
        if behind:
            return [
                f"{text} &" if at < behind and not (is_awaited and is_test(text)) else text
                for at, text in enumerate(pieces)
            ]
    if (asked := _ASKS.fullmatch(statement.text)) and is_test(asked[2]) and not is_test(asked[3]):
        expects_failure = not asked[1] and re.search(r"\bexit +[1-9]|=1\b", asked[3].partition("else")[0])
        if not expects_failure:
            return [asked[2]]
    text = statement.text
    for start, end in reversed([*fallbacks(text)][:_MOST_FALLBACKS]):
        ahead, fallback = text[:start], text[start:end].removeprefix("||").strip()
        if not (_CAN_FAIL.search(fallback) or _TIDIES.search(ahead) or is_test(fallback)):
            text = f"{ahead}|| exit 1{text[end:]}" if text[end:] else ahead.rstrip()
    return [text]


def _is_awaited(statement: Statement, later: Sequence[Statement]) -> bool:
    """What is killed first is a server, which would never end in the foreground."""
    rest = "\n".join(one.text for one in (statement, *later))
    pid = re.match(r"(\w+)=.?\$!", later[0].text) if later else None
    is_killed = re.search(rf"kill\b.*\$\{{?{pid[1]}\b" if pid else r"kill\b", rest)
    return not is_killed and any(words[0] == "wait" for one in (statement, *later) for words in one.calls)


def with_its_verdict(statement: Statement, later: Sequence[Statement], is_test: IsTest) -> str:
    """A loop or a condition may only note a failure in a variable, and leave it to the script's end."""
    if not statement.marks & {"if", "for", "while", "until", "case", "||", "{"}:
        return statement.text
    names, lines = assigned_in(statement.text), [statement.text]
    for one in later if names else ():
        if not names.isdisjoint(re.findall(r"\w+", one.text)) and _decides(one) and not is_test(one.text):
            names.update(assigned_in(one.text))
            # Only at the end of a script is `[ $failed = 1 ] && exit 1` a failure by itself.
            lines += [one.text] if one is later[-1] else [one.text, ":"]
    return "\n".join(lines)


def _decides(statement: Statement) -> bool:
    firsts = {words[0] for words in statement.calls}
    is_sum = statement.text.startswith("((") or (
        statement.is_simple and "$" in statement.text.partition("=")[2]
    )
    return is_sum or not firsts.isdisjoint(("exit", "false", "test", "[", "[["))


def judges(statement: Statement, earlier: Sequence[str]) -> bool:
    """Whether it holds the output of tests against what is expected. `earlier` ran from the first test on."""
    if any(words[0] in ("diff", "cmp") for words in statement.calls):
        return True
    if re.match(r"git (--no-pager )?diff .*--(exit-code|quiet).* [\w.][^ ]*$", statement.text):
        return True
    written = {path for text in earlier for path in _WRITTEN.findall(text) if not path.isdigit()}
    return not written.isdisjoint(re.findall(r"[\w./-]+", statement.text)) and any(
        words[0] in _CONDITIONS or re.search("compar|verif|assert|check", " ".join(words[:2]))
        for words in statement.calls
    )


def asserts_an_output(statement: Statement, assignments: Sequence[str]) -> bool:
    """Whether it fails unless one of the project's programs prints what is expected."""
    text = statement.text
    is_condition = re.match(r"(test|\[\[?) ", text) and not statement.marks & {"&&", "||"}
    if not (is_condition or (re.match(r"(if +)?(test|\[\[?) ", text) and re.search(r"\bexit +[1-9]", text))):
        return False
    return bool(_OWN_OUTPUT.search("\n".join([text, *assignments])))
