"""Reads the results of Meson and automake, which sandbox/meson.sh and sandbox/automake.sh have kept."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from runner.reports.files import ReportFiles
from runner.reports.report import Report, TestOutcome

_OUTCOMES: dict[str, TestOutcome] = {
    **dict.fromkeys(("OK", "EXPECTEDFAIL", "PASS", "XFAIL"), "passed"),
    **dict.fromkeys(("SKIP", "IGNORED"), "skipped"),
}
_TAP_TITLE = re.compile(r"(?m)^title \w+: \S+ (?:\d+ ?)?(?:- )?(.*)")


def read_meson(files: ReportFiles, report: Report) -> None:
    """Its log in JSON, since the JUnit file of older versions shows a test that timed out as passed."""
    for text in _kept(files, report, "meson"):
        report.runners.add("meson")
        folder, *lines = text.removesuffix("\n").split("\n")
        start = "" if folder.startswith("/") else f"{folder}::"
        for line in lines:
            try:
                test = json.loads(line)
                output = f"{test.get('stdout', '')}{test.get('stderr', '')}"
                report.add(start + test["name"], _OUTCOMES.get(test["result"], "failed"), output)
            except (ValueError, RecursionError, AttributeError, KeyError, TypeError):
                report.fault("Meson's log of its tests is damaged.")


def read_automake(files: ReportFiles, report: Report) -> None:
    """A target that leaves no .trs file runs its tests in some other way, and stays an unknown runner."""
    for text in _kept(files, report, "automake"):
        for part in re.split(r"(?m)^file ", text)[1:]:
            report.runners.add("automake")
            file, uses = part.partition("\n")[0], Counter[str]()
            results, titles = re.findall(r"(?m)^:test-result: *(\w*)", part), _TAP_TITLE.findall(part)
            output = "\n".join(re.findall(r"(?m)^log (.*)", part))
            if not results:
                report.fault(f"automake has no result for the test {file}.")
            is_titled = len(titles) == len(results)
            for at, result in enumerate(results):
                title = titles[at].partition("# ")[0].strip() if is_titled else ""
                uses[name := f"{file}::{title}" if title else file] += 1
                name += f" #{uses[name]}" if uses[name] > 1 else ""
                report.add(name, _OUTCOMES.get(result, "failed"), output)


def _kept(files: ReportFiles, report: Report, runner: str) -> Iterator[str]:
    """Each whole file, without its last line. That has the exit status, which is over 128 after a signal."""
    for path in files.probes.find(f"*.{runner}"):
        if (content := files.probes.read(path)) is None:
            continue
        text, _, status = content.decode(errors="replace").rpartition("exit ")
        if re.fullmatch(r"(\d\d?|12[0-7])\n", status):
            yield text
        else:
            report.fault(f"{runner} started, but did not reach the end of its tests.")
