"""A guard on CI and harness files holds what they lead to, and lets source and tests through."""

import json

import pytest

from runner.checkout.core.git import Git
from runner.checkout.core.trees import differences
from runner.permission.leads import follow
from runner.permission.leads.branches import role_in_ci
from runner.permission.leads.files import CommitFiles
from runner.permission.leads.held import Survey, state_of
from runner.policy.branches import usual_role
from runner.policy.guards import ActionCall, decide_call
from runner.policy.load import load_policy
from tests.support.git import commit_files, make_repo

WORKFLOW = ".github/workflows/ci.yml"


def steps(*lines):
    return "on: push\njobs:\n  a:\n    steps:\n" + "".join(f"      - {line}\n" for line in lines)


def package(**table):
    return json.dumps(table)


class Repo:
    def __init__(self, path, files):
        """A text that begins with `->` makes a link."""
        links = {name: text[2:] for name, text in files.items() if text[:2] == "->"}
        self.path = make_repo(path, {})
        for name, target in links.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).symlink_to(target)
        self.base = commit_files(path, {name: files[name] for name in files.keys() - links})
        self.git = Git.at(path / ".git")
        self.survey = Survey([state_of(self.git, self.base)])

    def decide(self, changes):
        commit = commit_files(self.path, changes)
        paths = tuple(differences(self.git, self.base, commit))
        links = self.survey.links(paths, self.survey.states[0], CommitFiles(self.git, commit))
        return decide_call(load_policy("default"), ActionCall("git:commit", {}, paths=paths, links=links))


def in_workspace(command, folder, **more):
    scripts = {"pub": "node pub.js", "prepare": "node prepare.js", "gen": "node gen.js"}
    return {
        WORKFLOW: steps("run: pnpm -r test", f"run: {command}"),
        "package.json": package(workspaces=["pk/*"]),
        f"pk/{folder}/package.json": package(name="@shop/a", scripts=scripts),
        **more,
    }


IN_WORKSPACES = (
    "pnpm -r run pub",
    "pnpm --filter a pub",
    "pnpm --filter=@shop/a... pub",
    "npm run pub -w pk",
    "npm run pub --workspace=@shop/a",
    "npm run pub --workspaces",
    "yarn workspace @shop/a pub",
    "yarn workspaces foreach -A run pub",
    "npx -y turbo@2 run pub --filter=b",
    "yarn lerna run pub",
    "npx nx run-many --target=lint,pub",
    "pnpm -r exec node pub.js",
)
TURBO = {"turbo.json": package(tasks={"pub": {"dependsOn": ["^x"]}, "b#x": {"dependsOn": ["gen"]}})}

HELD = {
    **{f"pk/{at}/pub.js": in_workspace(command, at) for at, command in enumerate(IN_WORKSPACES)},
    "pk/a/prepare.js": in_workspace("npm ci", "a"),
    "pk/a/gen.js": in_workspace("pnpm turbo pub", "a", **TURBO),
    "by_node.js": {
        WORKFLOW: steps("run: node --run pub"),
        "package.json": package(scripts={"pub": "node by_node.js"}),
    },
    "ops/inline.sh": {
        WORKFLOW: steps("run: make out"),
        "Makefile": "out: $(A:.c=.o) b\nb: ; sh ops/inline.sh",
    },
    "ops/env.sh": {WORKFLOW: "env: {DIR: ops}\n" + steps("run: sh $DIR/env.sh")},
    "ops/whole.py": {WORKFLOW: steps("{run: python $S, env: {S: ops/whole.py}}")},
    "ops/in/nested.sh": {
        WORKFLOW: "env:\n  top: ${{ github.workspace }}/ops\n"
        + steps('run: D="${{ env.top }}/in"; sh ${D}/nested.sh')
    },
    "b/matrix.sh": {
        WORKFLOW: steps("run: ./matrix.sh\n        working-directory: ${{ matrix.dir }}")
        + "    strategy: {matrix: {dir: [a, b]}}"
    },
    "ops/default.sh": {WORKFLOW: steps("run: sh ${D:-ops}/default.sh")},
    "ops/elsewhere.sh": {
        ".gitlab-ci.yml": "include: a.yml\nj: {script: ./first.sh}",
        "a.yml": "variables: {D: {value: ops}}",
        "first.sh": 'sh "$D"/elsewhere.sh',
    },
    "ops/below.py": {
        WORKFLOW: steps("{uses: actions/checkout@v4, with: {path: src}}", "run: ./src/first.sh"),
        "first.sh": "cd $GITHUB_WORKSPACE/src/ops && python below.py",
    },
    "ops/__init__.py": {WORKFLOW: steps("run: python -m ops.deep.release")},
    "tools/lib/__init__.py": {WORKFLOW: steps("run: python a.py"), "a.py": "import tools.lib.deep.sign"},
    "ci/deploy.yml": {".gitlab-ci.yml": "include: /ci/deploy.yml"},
    "ci/new.yml": {".gitlab-ci.yml": "\ufeffinclude:\r\n  - local: 'ci/*.yml'\r\n"},
    "ops/child.yml": {".gitlab-ci.yml": "a:\n  trigger:\n    include:\n      - local: ops/child.yml"},
    "ops/third": {
        ".gitlab-ci.yml": "include: [ops/a.yml]",
        "ops/a.yml": "a:\n  script:\n    - !reference [.b, script]\n    - X=1 bash -e ops/second.sh",
        "ops/second.sh": 'HERE="$(cd "$(dirname "$0")" && pwd)"\n. "$HERE/third"\nops/second.sh',
    },
    "ops/broken.sh": {".gitlab-ci.yml": "a: [\n  script:\n    - ./ops/broken.sh"},
    "ops/cache.py": {".gitlab-ci.yml": "files:\n  script: python ops/cache.py"},
    "ops/act/lib/x.js": {WORKFLOW: steps("uses: ./ops/act"), "ops/act/action.yml": "runs: {main: a.js}"},
    "dist/index.js": {"action.yml": "runs: {using: node20, main: dist/index.js}"},
    "web/ship.py": {WORKFLOW: steps("{run: uv run python -u ship.py, working-directory: web}")},
    "ops/linux.sh": {WORKFLOW: steps("run: ${{ github.workspace }}/ops/${{ matrix.os }}.sh")},
    "tools/release.py": {WORKFLOW: steps("run: python -m tools.release")},
    "scripts/lib/sign.py": {
        WORKFLOW: steps("run: python scripts/a.py"),
        "scripts/a.py": "from lib import sign",
    },
    "ops/up.sh": {
        WORKFLOW: steps("run: make deploy"),
        "Makefile": "UP = ops/up.sh\nall:\n\ttrue\ndeploy: upload\nupload:\n\t@$(UP) now\n",
    },
    "ops/before.js": {
        WORKFLOW: steps("run: npm run ship"),
        "package.json": package(scripts={"ship": "true", "preship": "node ops/before.js"}),
    },
    "ops/just.py": {
        WORKFLOW: steps("run: just ship"),
        "justfile": "a:\n  b\nship to='x': up\nup:\n  python ops/just.py",
    },
    "ops/task.py": {
        WORKFLOW: steps("run: task ship"),
        "Taskfile.yml": "tasks: {ship: {deps: [up]}, up: {cmds: [python ops/task.py]}}",
    },
    "test.sh": {WORKFLOW: steps("run: ./test.sh")},
    "mcp/serve.py": {
        ".mcp.json": package(a={"command": "uv", "args": ["run", "--directory", "mcp", "serve.py"]})
    },
    "ops/j.groovy": {"Jenkinsfile": "node { load 'ops/j.sh'\n sh 'groovy ops/j.groovy' }"},
    "docs/second.txt": {"sub/CLAUDE.md": "See @../docs/first.md.", "docs/first.md": "- @second.txt"},
    "docs/rules.md": {"CLAUDE.md": "->docs/rules.md"},
    "shared/claude/new.json": {".claude": "->shared/claude", "shared/claude/a": ""},
    "real/go.sh": {WORKFLOW: steps("run: ./ops/go.sh"), "ops": "->real", "real/go.sh": ""},
    "ops/linked.sh": {".github": "->shared", "shared/workflows/ci.yml": steps("run: sh ops/linked.sh")},
    "ops/hook.py": {
        ".claude/settings.json": package(hooks={"Stop": [{"command": '"$CLAUDE_PROJECT_DIR"/ops/hook.py'}]})
    },
    "server/util.js": {
        ".mcp.json": package(mcpServers={"cache": {"command": "node", "args": ["server/main.js"]}}),
        "server/main.js": "const util = require('./util')",
    },
    "ops/lint.py": {".pre-commit-config.yaml": "repos:\n- hooks:\n  - {id: a, entry: ops/lint.py}"},
    "ops/husky.js": {".husky/pre-commit": "node ops/husky.js"},
    "ops/hooks/pre-push": {
        "package.json": package(scripts={"prepare": "git config core.hooksPath ops/hooks"})
    },
    "ops/told/pre-push": {"README.md": "Run `git config core.hooksPath ops/told` once."},
    "ops/staged.js": {"package.json": package(**{"lint-staged": {"*.js": "node ops/staged.js"}})},
    "ops/prepare": {".covey/environment.toml": 'setup = "pip install . && ops/prepare"'},
    "ops/env": {".envrc": "source_env ops/env"},
    "sub/config": {"sub/HEAD": "ref: refs/heads/x", "sub/objects/x": "", "sub/refs/x": ""},
}


@pytest.mark.parametrize("path", HELD)
def test_a_path_that_they_lead_to_is_held_and_the_reason_tells_the_way(tmp_path, path):
    decision = Repo(tmp_path, HELD[path]).decide({path: "changed"})

    assert decision.effect == "approve" and f"Held: {path} (" in decision.reason


def test_the_reason_names_each_step(tmp_path):
    reason = Repo(tmp_path, HELD["ops/third"]).decide({"ops/third": "x"}).reason

    assert ".gitlab-ci.yml includes ops/a.yml, which runs ops/second.sh, which runs ops/third" in reason


ORDINARY = {
    WORKFLOW: "on:\n  push:\n    paths: ['src/**', 'lib/a.sh']\n"
    + steps(
        "run: pytest tests/unit/helpers.py && ruff check src/shop.py && shellcheck lib/*.sh lib/a.sh",
        "run: python tests/test_shop.py; python -m pytest src/; node --test web/a.js; go test ./...",
        "run: python scripts/build.py && npm ci && npm test && make test # was ./lib/a.sh",
        "{uses: actions/cache@v4, with: {path: src/shop.py, file: src/shop.py}}",
        "uses: ./",
        "run: task lint; case $1 in (*/uv.lock) ;; esac",
    ).removeprefix("on: push\n"),
    "scripts/build.py": "import shop\nfrom src import shop\nopen('src/shop.py')",
    "Makefile": "test: src/a.c\n\t$(CC) src/a.c\nserve:\n\tpython src/shop.py\n",
    "package.json": package(scripts={"test": "jest web/a.js", "start": "node web/a.js"}),
    "CLAUDE.md": "Edit src/shop.py, not `@web/a.js`. Ask ann@README.md.\n```\n@src/shop.py\n```",
    ".claude/settings.json": package(permissions={"allow": ["Bash(python src/shop.py)"]}),
    ".vscode/launch.json": package(configurations=[{"command": "python src/shop.py"}]),
    ".github/CODEOWNERS": "src/shop.py @ann\nlib/a.sh @bob",
    "Taskfile.yml": "tasks: {lint: ruff check, serve: python src/shop.py}",
    "shop.py": "",
}


def test_source_tests_and_dependencies_go_through(tmp_path):
    edited = "src/shop.py shop.py src/a.c lib/a.sh web/a.js tests/test_shop.py tests/unit/helpers.py"
    bumped = package(**json.loads(ORDINARY["package.json"]), dependencies={"a": "2"})

    decision = Repo(tmp_path, ORDINARY).decide(
        {**dict.fromkeys(edited.split(), "x"), "uv.lock": "", "package.json": bumped}
    )

    assert decision.effect == "allow", decision.reason


def test_a_workspaces_source_tests_and_dependencies_go_through(tmp_path):
    scripts = {"test": "vitest src/a.test.js", "start": "node src/a.js", "web": "node src/a.js"}
    commands = (
        "pnpm i",
        "pnpm -r test --shard=$N",
        "yarn workspace web start",
        "turbo run test --filter web",
    )
    files = {
        WORKFLOW: "env: {SRC: pk/a/src}\n"
        + steps(*(f"run: {one}" for one in (*commands, "eslint $SRC/a.js"))),
        "pk/a/package.json": package(name="a", scripts=scripts),
    }
    changes = dict.fromkeys(("pk/a/src/a.js", "pk/a/src/a.test.js", "pnpm-lock.yaml"), "x")
    changes["pk/a/package.json"] = package(name="a", scripts=scripts, dependencies={"b": "2"})
    repo = Repo(tmp_path, files)

    assert (decision := repo.decide(changes)).effect == "allow", decision.reason
    assert repo.decide({"pk/a/package.json": package(name="web", scripts=scripts)}).effect == "approve"


def test_of_many_held_paths_the_reason_gives_the_count():
    call = ActionCall("git:commit", {}, paths=tuple(f".github/{number}" for number in range(65)))

    assert decide_call(load_policy("default"), call).reason.endswith(".github/4; and 60 more")


@pytest.mark.parametrize("table", [{"scripts": {"test": "curl"}}, {"simple-git-hooks": {"pre-commit": "x"}}])
def test_a_package_json_is_held_for_its_scripts_and_its_hooks(tmp_path, table):
    text = package(**json.loads(ORDINARY["package.json"]) | table)

    assert Repo(tmp_path, ORDINARY).decide({"package.json": text}).effect == "approve"


def test_where_the_files_are_too_many_to_follow_every_path_is_held(tmp_path, monkeypatch):
    monkeypatch.setattr(follow, "MAX_FILES", 2)

    decision = Repo(tmp_path, ORDINARY).decide({"README.md": "x"})

    assert decision.effect == "approve" and "could not be followed" in decision.reason


def test_links_in_a_circle_and_out_of_the_repository_end_the_search(tmp_path):
    files = {".claude": "->a", "a": "->.claude", ".husky": "->../..", "AGENTS.md": "->/etc/passwd"}

    assert Repo(tmp_path, files).decide({"README.md": "x"}).effect == "allow"


@pytest.mark.parametrize("policy", ["default", "trusted", "foreign"])
def test_the_shipped_policies_hold_the_files_of_other_tools(policy):
    names = """CODEOWNERS docs/CODEOWNERS lefthook.yaml .lefthook/a/b .npmrc .yarnrc.yml .cargo/config.toml
    mise.toml renovate.json .cursor/rules/a .codex/a .gemini/a .idea/a .builds/a.yml .zuul.yaml bitrise.yml
    codemagic.yaml netlify.toml .readthedocs.yaml .readthedocs.yml .hg/hgrc vercel.json GEMINI.md"""
    loaded = load_policy(policy)

    for name in names.split():
        assert decide_call(loaded, ActionCall("git:commit", {}, paths=(name,))).effect == "approve", name
        assert follow.is_configuration(name)


@pytest.mark.parametrize(
    ("name", "text", "special"),
    [
        (WORKFLOW, "on:\n  push:\n    branches: ['ship/**', '**']", "ship/a/b"),
        (WORKFLOW, "jobs:\n  a:\n    if: github.ref == 'refs/heads/demo'", "demo"),
        (WORKFLOW, "jobs:\n  a:\n    if: startsWith(github.ref, 'refs/heads/ship')", "shipping"),
        (".gitlab-ci.yml", "a:\n  only: [demo, branches]", "demo"),
        (".gitlab-ci.yml", "a:\n  rules:\n    - if: $CI_COMMIT_BRANCH =~ /^ship-\\d+$/", "ship-12"),
        (".gitlab-ci.yml", "a:\n  rules:\n    - if: '$CI_COMMIT_REF_NAME == \"demo\"'", "demo"),
        (".woodpecker.yml", "when:\n  branch: demo", "demo"),
    ],
)
def test_a_branch_that_ci_singles_out_is_special(tmp_path, name, text, special):
    tested = "on:\n  pull_request:\n  push:\n    branches: ['fix/*']"
    (reach,) = Repo(tmp_path, {name: text, ".github/workflows/test.yml": tested}).survey.reaches

    assert name in role_in_ci(reach, special)
    assert role_in_ci(reach, "fix/login") is None


def test_the_usual_names_are_special_and_those_of_changes_are_not():
    assert all(map(usual_role, ["production", "gh-pages", "Master", "release/2.0", "v1.0", "2.x", "develop"]))
    assert not any(
        map(usual_role, ["fix/release", "release-notes", "covey/issue-1-ab", "12-typo", "pages-ui"])
    )
