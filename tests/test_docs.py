"""The manual's links lead somewhere, and the commands that it names exist."""

import re
from pathlib import Path

import pytest

from runner.cli.main import COMMANDS, load_command

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md")), ROOT / "tests/claude/README.md"]
pytestmark = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_link_leads_to_its_file_heading_or_test(page):
    for text, link in re.findall(r"\[([^]\n]+)\]\(([^):]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
        assert not re.fullmatch(r"test_\w+", text) or f"def {text}(" in target.read_text(), text


def test_each_command_and_flag_exists(page):
    for line in re.findall(r"(?:^|`|\$ )covey ([a-z][^`#\n]*)", page.read_text(), re.MULTILINE):
        name, *words = re.findall(r"[\w-]+", line.partition(" -- ")[0])
        assert name in COMMANDS, line
        command = load_command(name)
        while words and hasattr(command, "commands"):
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        flags = {flag for option in command.params for flag in option.opts + option.secondary_opts} | {
            "--help"
        }
        assert {word for word in words if word.startswith("--") and word != "--"} <= flags, line
