"""Detects how a crate or a workspace of crates is built and tested."""

from runner.checkout.core.layout import SANDBOX_HOME
from runner.environments.guess import Guess, Part
from runner.environments.versions import tool


def guess_rust(part: Part) -> list[Guess]:
    files = part.files
    if "Cargo.toml" not in files:
        return []
    files.toml("Cargo.toml")  # Raises for one that cannot be read.
    locked = " --locked" if "Cargo.lock" in files else ""
    test = f"cargo test{locked} --workspace"
    env = {} if "target" in files.text(".gitignore") else {"CARGO_TARGET_DIR": f"{SANDBOX_HOME}/target"}
    # Compiling saves each later run that time. A baseline that does not compile is for the run to mend.
    setup = f"cargo fetch{locked} && ({test} --no-run || true)"
    file = "Cargo.lock" if locked else "Cargo.toml"
    return [Guess(file, (tool(part, "rust"),), setup, (f"{test} --no-fail-fast",), env, locked=bool(locked))]
