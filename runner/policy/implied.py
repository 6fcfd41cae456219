"""The further paths that a guard stands for when it names certain ones.

They are not in the shipped files, so that a policy's digest stays as it is when a new tool appears, and so
that a copy of the shipped guards holds the new tool's files too.
"""

from collections.abc import Collection

_CI = """
    .builds .build.yml .zuul.yaml .zuul.d zuul.yaml zuul.d bitrise.yml bitrise.yaml .bitrise codemagic.yaml
    .buddy buddy.yml .harness .dagger dagger.json .depot .crow .tangled .spacelift .prow.yaml .packit.y*ml
    packit.y*ml .azuredevops .pipelines codefresh.y*ml screwdriver.yaml .codeship* codeship-*.yml wercker.yml
    .space.kts .onedev-buildspec.yml .scrutinizer.yml ci_scripts atlantis.yaml .goreleaser.y*ml .releaserc*
    netlify.toml vercel.json .readthedocs.y*ml readthedocs.y*ml amplify.yml render.yaml fly.toml railway.json
    railway.toml heroku.yml wrangler.toml wrangler.json* .platform.app.yaml .upsun
    CODEOWNERS OWNERS_ALIASES renovate.json renovate.json5 renovate.jsonc .renovaterc* .dependabot
    .mergify.y*ml .mergify .kodiak.toml .asf.yaml
"""
_HARNESS = """
    .cursor .cursorrules .codex .gemini GEMINI.md AGENT.md AGENTS.override.md .agents .windsurf .windsurfrules
    .clinerules .roo .roomodes .kiro .continue .aider.conf.yml .amazonq .junie .opencode opencode.json*
    .goosehints .openhands .idea .zed .fleet *.code-workspace .dir-locals.el .exrc .nvim.lua .lazy.lua .helix
    .gitpod.yml .gitpod .replit .idx
    lefthook.* .lefthook.* lefthook-local.* .lefthook-local* .lefthook .huskyrc* husky.config.* .lintstagedrc*
    lint-staged.config.* .simple-git-hooks* simple-git-hooks.* .overcommit.yml .git-hooks .hooks githooks
    .pre-commit-config.yml .pre-commit-hooks.yaml prek.toml hk.pkl .cargo-husky captainhook.json .trunk
    .gitconfig .lfsconfig .hg .jj .sl
    .npmrc .yarnrc .yarnrc.yml .yarn/plugins .yarn/releases .pnpmfile.* bunfig.toml .cargo/config
    .cargo/config.toml .mvn/extensions.xml .mvn/jvm.config .mvn/maven.config .mvn/wrapper gradle/wrapper
    .bundle/config pip.conf .pypirc .condarc nuget.config sitecustomize.py usercustomize.py
    mise.toml mise.*.toml .mise.toml .mise.*.toml .mise mise-tasks .mise-tasks .config/mise* mise/config.toml
    .rtx.toml .direnv .envrc.* .autoenv* devbox.json devenv.nix .flox
"""
_IMPLIED = {
    ("**/.claude",): ".covey",
    ("**/.github", "**/.circleci"): _CI,
    ("**/.claude", "**/.husky"): _HARNESS,
}


def implied_paths(stated: Collection[str]) -> list[str]:
    """A guard that names the files of several tools of one kind was written to hold that whole kind."""
    kinds = (names for signs, names in _IMPLIED.items() if all(sign in stated for sign in signs))
    return [f"**/{name}" for names in kinds for name in names.split()]
