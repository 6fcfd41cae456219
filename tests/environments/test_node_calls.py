"""Which members of a workspace a command reaches."""

import pytest

from runner.environments.node_scripts import run_in_all_members


@pytest.mark.parametrize(
    "command",
    [
        "npm test --workspaces --if-present",
        "pnpm -r test",
        "yarn workspaces foreach -A -p run test",
        "cross-env CI=1 npx turbo run test",
        "pnpm nx run-many --target=test",
    ],
)
def test_a_command_for_all_members_has_run_their_script(command):
    assert "test" in run_in_all_members({"test": command})


@pytest.mark.parametrize(
    "command",
    [
        "npm test --workspaces -w core",
        "npm run test -- -r ./setup.js",
        "pnpm -r --filter=core test",
        "lerna run test --since main",
        "nx run-many -t test -p core",
        "nx affected -t test",
    ],
)
def test_a_command_for_some_members_has_not(command):
    assert not run_in_all_members({"test": command})
