"""Which of a package's scripts test it, and how to run them so that they end."""

import re
import shlex
from typing import Any

from runner.base.yamlfile import mapping
from runner.environments.baseline import dig
from runner.environments.node_calls import MANAGERS, MONOREPO_TOOLS, read_call
from runner.environments.node_versions import Manager

_TESTS_NOTHING = re.compile(r"""(echo\b("[^"]*"|'[^']*'|[^"'|])*|exit \d+|true|:)?""")
_WATCHES = re.compile(r"\s--watch(All)?(=true)?(?!\S)(?! false)|(?<=\bvitest) (watch|dev|--ui|-w)(?!\S)")
_WHOLE_RUNNER = re.compile(
    r"(?:yarn |pnpm |npx )?(jest|vitest)(?: run)?(?: +--(?!config|project|dir|root|test)[\w=.%-]+| +\d+)* *"
)
_FOR_A_PERSON = re.compile(r"watch|ui|debug|update|cov|e2e|dev|open|inspect|snap")
_NEEDS_BROWSER = re.compile(r"\b(playwright test|cypress|karma start|wdio|nightwatch|testcafe)\b")
_MOST_WORDS_AHEAD = 20
"""Of a manager's name in a command, as in `cross-env CI=1 npx turbo`."""


def scripts_of(package: Any) -> dict[str, str]:
    return {name: text for name, text in mapping(dig(package, "scripts")).items() if isinstance(text, str)}


def testing_scripts(package: Any) -> dict[str, str]:
    """`test:ci` or else `test`, and `test:unit` unless that one runs it. Failing those, any `test:NAME`."""
    real = {
        name: text
        for name, text in scripts_of(package).items()
        if re.match(r"tests?(:|-|$)", name) and not all(map(_TESTS_NOTHING.fullmatch, _commands(text)))
    }
    main = next((name for name in ("test:ci", "test-ci", "test", "tests") if name in real), None)
    chosen: dict[str, str] = {main: real[main]} if main else {}
    words = {*chosen.values(), *re.split(r"""[\s"';]""", " ".join(chosen.values()))}
    if "test:unit" in real and words.isdisjoint({"test:unit", "test:*", real["test:unit"]}):
        chosen["test:unit"] = real["test:unit"]
    return chosen or _narrower(package)


def _narrower(package: Any) -> dict[str, str]:
    """Those that need neither a person nor a browser."""
    named = {
        name: text for name, text in scripts_of(package).items() if re.fullmatch(r"test[:-][\w-]+", name)
    }
    return {
        name: text
        for name, text in named.items()
        if not (_FOR_A_PERSON.match(name[5:]) or _NEEDS_BROWSER.search(text))
    }


def run_script(manager: Manager, package: Any, name: str) -> str:
    scripts = scripts_of(package)
    if _WATCHES.search(text := scripts.get(name, "")):
        # Not every runner has a flag that takes `--watch` back, so the script's text is run without it.
        text = " && ".join(filter(None, [scripts.get(f"pre{name}"), _WATCHES.sub("", text)]))
        return f"{'yarn exec' if manager.is_berry else 'npx -c'} {shlex.quote(text)}"
    # `bun test` is Bun's own runner, and not the script.
    is_short = name == "test" and manager.name != "bun"
    return f"{manager.name} test" if is_short else f"{manager.name} run {shlex.quote(name)}"


def run_in_all_members(scripts: dict[str, str]) -> set[str]:
    """The scripts that these start in every member."""
    commands = (command.split() for script in scripts.values() for command in _commands(script))
    calls = (
        read_call(word, words[at + 1 :])
        for words in commands
        for at, word in enumerate(words[:_MOST_WORDS_AHEAD])
        if word in (*MANAGERS, *MONOREPO_TOOLS)
    )
    return {name for call in calls if call.reaches_all_members for name in call.names}


def whole_runner(script: str) -> str | None:
    """Jest or Vitest, where the script starts it and names no files or configuration."""
    found = _WHOLE_RUNNER.fullmatch(script)
    return found[1] if found else None


def _commands(script: str) -> list[str]:
    return [command.strip() for command in re.split(r"&&?|\|\||[;\n]", script)]
