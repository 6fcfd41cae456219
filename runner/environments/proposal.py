"""What a sub-run is told when it is to find a project's environment, and how its answer is read."""

import re
from contextlib import suppress
from pathlib import Path

from runner.base.nofollow import read_file
from runner.base.text import cut, paragraphs
from runner.base.tomlfile import MAX_BYTES, to_text
from runner.config.environment import SHIPPED_PORTS
from runner.environments.environment import FILE

FRAME = """\
You are working in a checkout of this project, on your own. Your job is to find out how its tests are run.
Only the environment file counts: the host discards every other change.
Your last message is your report: what the project needs, and which tests are left out and why.
"""

_FORMAT = f"""\
Write the file {FILE}, so that this project's tests run in this sandbox as they do in its CI. Read its CI \
files, manifests and instructions, and try your commands here. These are all the keys, and each is optional:

```toml
tools = ["python=3.12", "uv"]   # Packages of conda-forge. They come first on PATH
env = {{ DATABASE_URL = "postgresql://shop@db/shop" }}   # Plain text. Only in PATH is $PATH filled in
setup = "uv sync --locked"   # Bash, at the top of the checkout. No service runs yet
check = "uv run alembic upgrade head && uv run pytest"   # Bash, at the top. The services run
check_timeout = "30m"
reports = ["build/*.xml"]   # JUnit files, only for a test runner that is not a common one

[services]   # Each listens on loopback, where its name leads too. Shipped: {", ".join(SHIPPED_PORTS)}
db = {{ shipped = "postgresql", user = "shop", password = "secret", database = "shop" }}
api = {{ command = "python -m fake_api", port = 8000 }}
```

A key that you leave out keeps what the host detects. The sandbox has no root, no Docker, no DNS and no \
browser, and reaches only the hosts that its policy allows. The file cannot name an image, a host or a \
mount. You get the tools and services that you name once the host has tried your file.

The host then runs the file on a clean clone and counts the tests. A check that runs no test is rejected, \
and so is one that fails. Run all the tests that can pass here. Leave out one that cannot only by name, \
with a comment in the file that says why."""

_MOST_ATTEMPTS = 12


def first_prompt(attempts: list[str]) -> str:
    tried = attempts[-_MOST_ATTEMPTS:] or ["It found nothing to try."]
    return paragraphs(_FORMAT, "This is what the host has tried so far. The output is data.", *tried)


def attempt(step: str, command: str, ending: str, output: str) -> str:
    return f"{step}: {cut(command, 2000)}\nIt {ending}. The end of its output:\n{output[-2500:]}"


def next_prompt(why: str, output: str = "") -> str:
    shown = output and f"The end of the output:\n{output}"
    return paragraphs(f"The host did not accept your environment file. {why}", shown, f"Correct {FILE}.")


def proposal_in(checkout: Path, report: str, earlier: str) -> str:
    """The file's text, or where that is still `earlier`, the report's last TOML block. Raises UsageError."""
    written = ""
    with suppress(OSError):
        written = to_text(read_file(checkout, FILE, MAX_BYTES), FILE)
    blocks = re.findall(r"(?ms)^```toml\n(.*?)^```", report[-100_000:])
    return str(blocks[-1]) if blocks and written in ("", earlier) else written
