"""The host's side: reads what the runners left in a check's home and tree, after its sandbox has ended.

To add a runner, write `sandbox/NAME.probe.sh`, which start.sh sources. A probe that writes the lines of
records.py needs no more. Any other gets a module with a reader, and a line in `_READERS`.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from runner.base.errors import CoveyError
from runner.base.nofollow import accessible_directory, open_directory
from runner.base.removal import remove_tree
from runner.base.text import one_line
from runner.reports.builds import read_automake, read_meson
from runner.reports.bun import read_bun
from runner.reports.cargo import read_cargo
from runner.reports.ctest import read_ctest
from runner.reports.declared import read_declared
from runner.reports.files import ReportFiles
from runner.reports.go import read_go
from runner.reports.maven import read_maven
from runner.reports.probes import REPORTS
from runner.reports.records import read_records
from runner.reports.report import Report

_READERS: list[Callable[[ReportFiles, Report], None]] = [
    read_records,
    read_automake,
    read_bun,
    read_cargo,
    read_ctest,
    read_go,
    read_maven,
    read_meson,
]
_WRITTEN_TO_THE_TREE: list[str] = []
"""The patterns by which the readers find reports in the tree."""


def clear_reports(home: Path, tree: Path, patterns: Sequence[str]) -> None:
    """Remove the reports that were there before the check, which setup left or the commit holds."""
    remove_tree(home / REPORTS)
    # What hinders this search hinders that of `read_report` too, which names it.
    folder = ReportFiles.of(home, tree, Report()).tree
    for pattern in (*_WRITTEN_TO_THE_TREE, *patterns):
        for path in folder.find(pattern):
            parent, _, name = path.rpartition("/")
            try:
                with open_directory(tree, parent) as handle, accessible_directory(".", handle):
                    os.unlink(name, dir_fd=handle)
            except OSError as error:
                raise CoveyError(
                    f"Cannot remove the old test report {one_line(path)}: {error.strerror}. "
                    "Change the setup so that it leaves none."
                ) from error


def read_report(home: Path, tree: Path, patterns: Sequence[str]) -> Report:
    """`patterns` are the environment's `reports`. What cannot be read is a fault in the result."""
    report = Report()
    # start.sh makes the folder before the check starts.
    if not os.path.lexists(home / REPORTS):
        report.fault(f"The folder ~/{REPORTS} is gone with its test reports. A check must not remove it.")
    files = ReportFiles.of(home, tree, report)
    for reader in _READERS:
        reader(files, report)
    read_declared(files, report, patterns)
    return report
