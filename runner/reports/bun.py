"""Reads what sandbox/bun.sh left: Bun's JUnit file, and its output for what that file lacks.

The output comes after the folder, the file's name and the exit status, with NUL bytes between them.
"""

import posixpath
import re
from collections import Counter

from runner.reports.files import ReportFiles
from runner.reports.junit import read_junit
from runner.reports.report import Report

_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}m")
_FILE = re.compile(r"(?m)^(?:::group::)?(\S.{0,500}[._](?:test|spec)\.[cm]?[jt]sx?):$")
_UNHANDLED = "# Unhandled error between tests"
_END = re.compile(r"(?m)^Ran \d+ tests? across")
_FOUND_NONE = re.compile(r"(?i)no tests found|did not match any test files|0 test files matching")
_CUT_SHORT = "Bun started, but did not reach the end of its tests."


def read_bun(files: ReportFiles, report: Report) -> None:
    for path in files.probes.find("*.bun"):
        report.runners.add("bun")
        content = (files.probes.read(path) or b"").decode(errors="replace")
        match _COLOUR.sub("", content).split("\0", 3):
            case [folder, xml, _, output] if _END.search(output) and re.fullmatch(r"\w+\.bun\.xml", xml):
                _read_cases(files, xml, folder, report)
                _read_unhandled(output, folder, report)
            case [_, _, _, output] if _FOUND_NONE.search(output):
                pass
            case _:
                report.fault(_CUT_SHORT)


def _read_cases(files: ReportFiles, xml: str, folder: str, report: Report) -> None:
    uses = Counter[str]()
    for case in read_junit(files.probes, xml, report) if files.probes.find(xml) else ():
        if case.name == "(unhandled error)":
            continue  # Only newer releases list it.
        # The groups are named from the innermost, and older releases escape the arrow twice.
        groups = filter(None, reversed(re.split(r" (?:>|&gt;) ", case.classname)))
        name = "::".join([_path(folder, case.suite.partition(" > ")[0]), *groups, case.name])
        uses[name] += 1
        report.add(name if uses[name] == 1 else f"{name} ({uses[name]})", case.outcome, case.output)


def _read_unhandled(output: str, folder: str, report: Report) -> None:
    """A file that cannot be loaded, or that throws outside a test, counts as a failed test."""
    before, *sections = _FILE.split(output)
    if _UNHANDLED in before:
        report.fault("Bun met an error before its first test.")
    for file, text in zip(sections[::2], sections[1::2], strict=True):
        if _UNHANDLED in text:
            report.add(name := _path(folder, file), "failed", text.partition(_UNHANDLED)[2][:2000])
            report.add_stand_in(name, name)


def _path(folder: str, file: str) -> str:
    return posixpath.normpath(posixpath.join(folder, file))
