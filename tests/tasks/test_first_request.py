"""What `covey code` has loaded by its first model request. bench/first_request.py has the time."""

import re
import threading

from runner.demo.script import say
from tests.support.git import make_repo

LATER = (
    *("runner.checks.check", "runner.checks.candidates", "runner.checks.trial", "runner.reports.reading"),
    *("runner.shipping.remote", "runner.forges.interface", "runner.store.receipts.sealing"),
    *("runner.teams", "runner.service", "runner.cli.summary", "runner.wall.egress.proxy"),
    *("docker", "requests", "markdown_it", "mcp", "rich", "loguru", "doctest"),
)


def test_the_first_request_does_not_wait_for_code_that_only_later_steps_need(
    covey, model, tmp_path, monkeypatch
):
    asked, over = threading.Event(), threading.Event()

    def answer(_):
        asked.set()
        over.wait(60)
        return say("Done.")

    model.on("Say done.", answer)
    monkeypatch.setenv("PYTHONVERBOSE", "1")
    with (tmp_path / "imports").open("w") as imports:
        process = covey.start("code", make_repo(tmp_path / "app", {"a.js": ""}), "Say done.", stderr=imports)
    try:
        assert asked.wait(covey.seconds)
        loaded = set(re.findall(r"import '([\w.]+)'", (tmp_path / "imports").read_text()))
    finally:
        over.set()

    assert process.wait(covey.seconds) == 0
    assert "runner.wall.model.gateway" in loaded and loaded.isdisjoint(LATER), loaded.intersection(LATER)
