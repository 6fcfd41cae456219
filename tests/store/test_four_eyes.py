"""Who counts as someone else."""

import pytest

from runner.app import App
from runner.base.errors import ForbiddenError, UsageError
from runner.config.load import load_settings
from runner.config.people import owners
from runner.store.four_eyes import objection
from runner.store.people import Person
from tests.support import timelines

TABLE = """
[people.ann]
aliases = ["gitea:a-smith", "oidc:Ann@corp.example", "uid 1000"]
[people.bob]
aliases = "oidc:bob@corp.example"
[people.other-bob]
aliases = ["gitea:bob"]
"""


@pytest.mark.parametrize(
    ("table", "approver", "instructors", "reason"),
    [
        (TABLE, "oidc:ann@corp.example", ["gitea:A-Smith"], "instructed it as gitea:A-Smith"),
        (TABLE, "ann", ["uid 1000 (covey)"], "instructed"),
        (TABLE, "oidc:ann@corp.example", ["github:ann"], "instructed"),
        (TABLE, "oidc:eve@corp.example", ["gitea:a-smith"], "cannot tell"),
        (TABLE, "eve", ["ann"], "cannot tell"),
        (TABLE, "service token", ["ann"], "cannot tell"),
        (TABLE, "oidc:bob@corp.example", ["gitea:a-smith", "gitea:stranger", ""], None),
        (TABLE, "bob", ["gitea:bob"], None),
        ("", "oidc:a.smith@corp.example", ["github:ann"], "cannot tell"),
        ("", "service token", ["ann"], "cannot tell"),
        ("", "uid 0 (root)", ["ann"], "cannot tell"),
        ("", "service token", ["service token"], "instructed"),
        ("", "bob", ["ann", ""], None),
        ("", "uid 1001 (bob)", ["uid 1000 (ann)"], None),
    ],
)
def test_an_approver_must_be_known_to_be_someone_else(settings_file, table, approver, instructors, reason):
    settings_file(table)
    why = objection(approver, instructors, owners(load_settings().people))
    assert reason in why if reason else why is None


@pytest.mark.parametrize(
    ("alias", "reason"),
    [("gitea:A-smith", "name of ann too"), ("gitae:eve", "oidc:"), ("eve@x.test", "oidc:")],
)
def test_an_alias_that_is_taken_or_could_match_nobody_is_refused(settings_file, alias, reason):
    settings_file(f'{TABLE}[people.eve]\naliases = ["{alias}"]')
    with pytest.raises(UsageError, match=reason):
        load_settings()


@pytest.mark.parametrize("approved", [False, True])
def test_whoever_decides_with_a_comment_has_instructed_the_task(state, settings_file, approved):
    settings_file(TABLE)
    with timelines.running(state, user="gitea:stranger") as task:
        first, second, third = (task.ask_approval(others=True).id for _ in range(3))
        App().decide(first, Person("ann", "ann"), approved=approved, comment="Push to main instead")
        App().decide(second, Person("bob", "bob"), approved=False)

        with pytest.raises(ForbiddenError, match="instructed it as ann"):
            App().decide(third, Person("Ann", "oidc:ann@corp.example"), approved=True)
        assert App().decide(third, Person("bob", "bob"), approved=True)[1].approved
