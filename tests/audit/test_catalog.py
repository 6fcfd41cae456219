from unittest.mock import Mock

from runner.actions.create_task import CREATE_TASK
from runner.actions.dev import DEV_AGENT
from runner.actions.dev_check import DEV_CHECK
from runner.actions.forge import forge_actions
from runner.actions.git import git_actions
from runner.actions.review import review_actions
from runner.actions.wiki import wiki_actions
from runner.config.forges import FORGES
from runner.config.settings import Project
from runner.policy.catalog import ACTIONS
from runner.teams.actions import Desk


def test_the_catalog_that_rules_are_checked_against_is_the_real_actions():
    projects = {forge: Project(url="/repo", forge=forge) for forge in FORGES}
    real = [
        DEV_AGENT,
        DEV_CHECK,
        CREATE_TASK,
        *git_actions(),
        *forge_actions(projects),
        *review_actions(projects),
        *wiki_actions(),
    ]
    # Listing a desk's actions needs no team behind it.
    real += Desk(Mock(), Mock(), Mock(), Mock()).actions()
    params = {action.name: set(action.schema.get("properties", ())) for action in real}
    # Guards see an edit as the whole request, and a review as one comment on a commit.
    for forge, kind in FORGES.items():
        params[f"{forge}:edit_{kind.request}"] |= params[f"{forge}:create_{kind.request}"]
        params[f"{forge}:review"] ^= {"comments", "on", "commit"}
    assert params == {name: set(names) for name, names in ACTIONS.items()}
