"""Detects how a crate or a workspace of crates is built and tested."""

import re
import shlex

from runner.checkout.core.layout import SANDBOX_HOME
from runner.environments.baseline import dig
from runner.environments.guess import Guess, Part
from runner.environments.versions import tool

_RUNS_TESTS = re.compile(r"\bcargo(?: \+\S+)? (?:test|t|nextest run|llvm-cov|tarpaulin)\b([^\n;&|]*)")
_FEATURES = re.compile(r"""--(?:all|no-default)-features|(?:--features|-F)[ =]+("[^"$]*"|'[^']*'|[\w,/-]+)""")
_MOST_FEATURE_SETS = 3


def guess_rust(part: Part) -> list[Guess]:
    """The whole workspace is tested, with each set of features that CI tests."""
    files = part.files
    if "Cargo.toml" not in files:
        return []
    workspace = dig(files.toml("Cargo.toml").data, "workspace")
    locked = " --locked" if "Cargo.lock" in files else ""
    in_ci = [_features(options) for line in part.tests for options in _RUNS_TESTS.findall(line)]
    sets = list(dict.fromkeys(in_ci))[:_MOST_FEATURE_SETS] or [""]
    tests = [f"cargo test{locked} --workspace{features}" for features in sets]
    # Compiling saves each later run that time. A baseline that does not compile is for the run to mend.
    setup = " && ".join([f"cargo fetch{locked}", *(f"({test} --no-run || true)" for test in tests)])
    # A crate that the top depends on by its path is a member without being listed.
    by_path = re.findall(r"""\bpath *= *["'](?:\./)?([^"']+?)/?["']""", files.text("Cargo.toml"))
    env = {} if files.ignores("target") else {"CARGO_TARGET_DIR": f"{SANDBOX_HOME}/target"}
    # Without it, PyO3 is compiled again whenever PATH differs, as it does in each check.
    env |= {"PYO3_PYTHON": "python3"} if files.mention("pyo3", "Cargo.toml") else {}
    return [
        Guess(
            "Cargo.lock" if locked else "Cargo.toml",
            (tool(part, "rust"),),
            setup,
            tuple(f"{test} --no-fail-fast" for test in tests),
            env,
            members=() if workspace is None else (*workspace.get("members", ()), *by_path),
            locked=bool(locked),
            follows_ci=bool(in_ci),
        )
    ]


def _features(options: str) -> str:
    words = []
    for found in _FEATURES.finditer(options.partition(" -- ")[0]):
        names = ",".join(re.findall(r"[\w/-]+", found[1] or ""))
        words += [found[0]] if found[1] is None else ["--features", names] * bool(names)
    return f" {shlex.join(words)}".rstrip()
