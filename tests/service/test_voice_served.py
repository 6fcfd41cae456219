"""The host's voice in `covey serve`, with the real Claude Code."""

import pytest

from runner.demo.script import bash, say
from tests.support.covey_fixtures import wait_for
from tests.support.forge_fixtures import only_github
from tests.support.forge_server import ACCOUNT
from tests.support.service_fixtures import Service

pytestmark = pytest.mark.slow


@only_github
def test_the_issue_hears_of_a_question_and_of_a_shutdown_though_the_model_never_comments(
    covey, model, forge, forge_project
):
    covey.configure(
        f'{forge_project}triggers = {{ label = "agent", poll = "1s" }}\n[service]\ndrain = "1s"\n'
    )
    asking, slow = forge.add("ROUNDING"), forge.add("SLEEPING")
    model.on("ROUNDING", say('COVEY_STATUS: {"status": "escalated", "question": "Up or down?"}'))
    model.on("SLEEPING", bash("sleep 100"))
    for issue in (asking, slow):
        issue.label("agent", "maintainer")

    def said(issue):
        return "\n".join(note.body for note in issue.notes if note.author == ACCOUNT)

    service = Service(covey)
    wait_for(lambda: "> Up or down?" in said(asking) and "**Running.**" in said(slow))
    assert "**Waiting for an answer.**" in said(asking) and asking.reactions == ["eyes"]
    assert "the host posts your last message" in model.seen("ROUNDING")[0].text

    service.process.terminate()
    service.process.wait(60)
    assert "**Held.** The service was shut down" in said(slow) and "goes on by itself" in said(slow)
