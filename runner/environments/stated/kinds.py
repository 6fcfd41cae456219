"""The kind of a single command, such as test, install or lint, and of a task, by its name."""

import posixpath
import re

from runner.environments.stated.shell import ASSIGNMENT, operands

NEEDS = {
    "docker": "Docker",
    "root": "root",
    "internet": "the internet",
    "browser": "a browser",
    "deploy": "a place to publish to",
    "outside linter": "a linter that the project does not install",
}
"""The kinds of command that cannot run in a sandbox, each with what it needs."""

_MAX_LAYERS = 6

# What only starts another command, with its options that take a value.
_WRAPPERS = {
    "uv run": "--with --group --extra --python -p --package --project --directory --env-file --only-group "
    "--no-group --with-requirements --with-editable --resolution",
    "uvx": "--with --from --python -p",
    "uv tool run": "--with --from --python -p",
    "pipx run": "--spec",
    "coverage run": "--source --rcfile --omit --include --data-file --concurrency",
    "conda run": "-n --name",
    "micromamba run": "-n --name",
    "pixi run": "-e --environment",
    "npx": "-p --package",
    "xvfb-run": "-s -n --server-args",
    "dotenv": "-e -c -v",
    "env-cmd": "-f -e",
    "env": "-u",
    "nyc": "--reporter -r",
    "c8": "--reporter -r",
    "python": "-W -X",
    **{f"{manager} exec": "" for manager in ("npm", "pnpm", "yarn", "bundle", "mise")},
    **{f"{manager} run": "" for manager in ("poetry", "pipenv", "pdm", "hatch", "rye", "dotenvx")},
    **dict.fromkeys(("time", "exec", "nohup", "cross-env", "bunx", "pnpm dlx", "go tool"), ""),
}
_LANGUAGES = {
    "python": r"python|pip|pytest|py\.test|unittest|uvx?|poetry|pipenv|pdm|hatch|tox|nox|poe|coverage"
    r"|\S+\.py|django.*",
    "node": r"node|np[mx]|pnpm|yarn|bunx?|jest|vitest|_?mocha|ava|tap|turbo|nx|lerna|tsx",
    "go": r"go|gotestsum|ginkgo|richgo",
    "jvm": r"mvnw?|gradlew?|sbt",
    "rust": r"cargo",
    "c": r"cmake|ctest|meson|ninja|configure",
    "ruby": r"bundle|rake|rspec|rails",
    "php": r"php|composer|phpunit|pest",
}
_END = r"(?![\w:-])"
_NO_TESTS = r"(?!.*(-DskipTests(?!=false)|maven\.test\.skip(?!=false)|(-x|--exclude-task) :?(test|check)\b))"
# The first that matches the start of a command decides. A command that none matches is `work`.
_KINDS = {
    "noise": r"\S+ (--version|-version|version|-V|--help)$|(node|npm|pnpm|yarn) -v$|(go env|pip (list|freeze"
    r"|show|check|cache|config)|uv (pip (list|freeze)|python|cache|tree|venv)|poetry (config|env|show|self"
    r"|debug)|(npm|yarn|pnpm) (config|cache|ls|list|store|set|info)|(echo|printf|cat|ls|pwd|env|printenv"
    r"|which|type|command|wait"
    r"|true|false|exit|sleep|date|df|du|free|nproc|uname|whoami|id|tree|head|tail|grep"
    r"|tee|wc|sort|cut|tr|break|continue|return|lscpu|s?ccache|rustup|nvm|pyenv|corepack|envinfo|file|venv"
    rf"|virtualenv|set|cd|test|ulimit|sysctl|dirname|xargs|:|\[+)){_END}|(sudo )?apt(-get)?( -\S+)* (update"
    r"|upgrade|clean)|python -c (?!(?s:.*)\b(assert|exit)\b).*print|npm (i|install) .*corepack"
    r"|git (status|log|show|fetch|rev-parse|branch)",
    "docker": rf"(docker|docker-compose|podman|kubectl|kind|helm|minikube|cross|act|vagrant|supabase){_END}",
    "root": r"(sudo|su|apt|apt-get|apt-key|add-apt-repository|apk|yum|dnf|pacman|dpkg|snap|brew|choco"
    rf"|systemctl|service|chown|mount|useradd|adduser|locale-gen|update-alternatives|ldconfig){_END}",
    "internet": r"(curl|wget)(?!.*(localhost|127\.0\.0\.1))|git (clone|submodule|lfs|pull)|(ssh|scp|gh|aws"
    rf"|gcloud|az|conda|mamba|micromamba){_END}|(playwright|cypress|puppeteer) (install|browsers)"
    r"|pip install.*(git\+|https?:)",
    "deploy": r"(codecov|coveralls|twine|goreleaser|semantic-release|sonar-scanner|cc-test-reporter"
    r"|goveralls|vercel|netlify|chromatic)|\S+ publish|git (push|tag)|(mvnw?|gradlew?) .*\b(deploy|release:"
    r"|publish)",
    "browser": r"(playwright test|cypress run|karma|wdio|testcafe|nightwatch|protractor|ng (test|e2e)"
    rf"|detox){_END}|pytest.* --(browser|playwright|headed)\b",
    "outside linter": r"(pre-commit|prek|golangci-lint|staticcheck|golint|govulncheck|gosec|shellcheck"
    rf"|hadolint|revive|actionlint|goimports|gofumpt){_END}|go (install|run|get) \S*(lint|staticcheck|vuln"
    r"|gosec|goveralls|goimports|cmd/cover)",
    "lint": r"(ruff|flake8|black|isort|mypy|pyright|ty|pylint|bandit|codespell|pip-audit|safety|eslint"
    r"|prettier|biome|xo|oxlint|stylelint|standard|knip|commitlint|markdownlint\S*|gofmt|clang-(format|tidy)"
    r"|cppcheck|sphinx-build|mkdocs|lcov|gcovr?|genhtml|diff-cover|coverage (?!run)\w+|cover|(nyc "
    r"|c8 )?report|cargo (fmt|clippy|doc|audit|deny|check|bench|miri|fuzz|llvm-cov (report|clean))|go (vet"
    r"|fmt|mod (tidy|verify))|git diff|\S+ audit|(poetry|uv) (check|lock)|tsc.* --noEmit|manage\.py (check"
    rf"|makemigrations.* --(check|dry-run))){_END}",
    "build": r"(cargo|go) test.* (--no-run|-c|-bench\S*|-fuzz\S*)( |$)|pytest.* --(collect-only|co)\b"
    r"|tox.* --notest|nox.* --install-only",
    "test": r"(pytest|py\.test|unittest|doctest|nose2|nosetests|trial|stestr run|(manage(\.py)?|django"
    r"|django-admin|setup\.py|hatch) test|jest|vitest|_?mocha|ava|tap|tape|uvu|jasmine|borp"
    r"|(node|tsx) .*--test|(bun|deno|react-scripts|craco|go|richgo|meson|mix|dotnet|swift|rails|artisan"
    r"|sbt.*) test|node ace test"
    r"|vue-cli-service test:unit|gotestsum|ginkgo|cargo (test|t|nextest run|llvm-cov|tarpaulin)|ctest"
    rf"|ninja.* (test|check)|cmake --build.* (test|check)|rspec|phpunit|pest|bats){_END}"
    rf"|mvnw?{_NO_TESTS}.* (test|verify|package|install|integration-test){_END}"
    rf"|gradlew?{_NO_TESTS}.* (\S*:)?(build|check|test\w*(?<!Classes)|\w+Test|jacocoTestReport){_END}|(node"
    r"|tsx|ts-node) (\S+ )*\S*\btests?\b\S*$|run_?tests\.py",
    "install": r"(uv )?pip (install|sync).* (-r|-e|--requirement|--editable|--group|\.(\[\S*)?|\S+\.txt)( "
    r"|$)|pip-sync|(uv sync|(poetry|pdm|pipenv|pixi|bundle|composer|rye) (install|sync)|go mod download"
    rf"|cargo fetch){_END}|(npm|pnpm|yarn|bun)( (ci|clean-install|install|i))?( -(?!g\b|-global)\S+)*$"
    r"|go get( -\w)* \./\.\.\.|setup\.py (develop|install)"
    r"|pip install( -\S+| (pip|wheel|setuptools)([<>=]\S*)?)+$",
    "service": r"(psql|createdb|createuser|dropdb|pg_\w+|mysql\w*|mariadb|mongo\w*|redis-cli|alembic|dbmate"
    r"|goose|sqlx|flyway|liquibase|wait-(for|on)\S*|dockerize|nc|curl|wget|flask db|prisma db"
    rf"|drizzle-kit push){_END}|(?!(cp|mv|chmod|mkdir|pip|go install|go get"
    r"|cargo install) )\S*( \S+){0,4}?[ :_-]?\b(migrat|seed|loaddata|createcachetable)",
    "program": r"go install .*@|cargo b?install(?!.* --path)|(npm|pnpm) (i|install|add)"
    r"(?=.* (-g|--global|--location=global)\b)(?!.* \.)|yarn global add|(pipx|uv tool) install(?!.* \.)",
    "build ": r"(\S+ ){1,2}(install|add|build|generate)\b|(cp|mv|mkdir|touch|chmod|ln|rm|sed|tsc|cmake"
    rf"|configure|autoreconf|mvnw?|gradlew?|go get){_END}",
}
_BY_TASK_NAME = (
    "turbo",
    "nx",
    "lerna",
    "gulp",
    "grunt",
    "nox",
    "tox",
    "invoke",
    "inv",
    "rake",
    "mage",
    "mise",
)
"""The runners whose tasks are code, so that only a task's name tells what it does."""
_EDGE = r"(?i)(?<![a-z])(?:{})(?![a-z])"
_NAMES = {
    "lint": "e?s?lint(ers?|ing)?|fmt|format(ting)?|prettier|style|types?|type-?check|typing|mypy|tsc|docs?"
    r"|audit|vet|spell(ing)?|licen[sc]es?|bench(marks?)?|fuzz|size|clippy|pre-commit"
    r"|flake8|pep8|ruff|black|isort|pylint",
    "deploy": "deploy|publish|release|upload|codecov|coveralls",
    "browser": "cypress|playwright|browsers?|storybook|selenium",
    "test": "(unit|run|all)?tests?|specs?|pytest|jest|vitest|e2e|smoke|regress(ion)?",
    "service": "migrat[a-z]*|seed|db|database",
    "build": "build|compile|generate|codegen|install|deps|all",
}


def language_of(program: str) -> str:
    return next((name for name, programs in _LANGUAGES.items() if re.fullmatch(programs, program)), "")


def layers(words: tuple[str, ...]) -> list[tuple[str, ...]]:
    """The command, then the one that it starts, and so on: `uv run pytest`, then `pytest`."""
    found: list[tuple[str, ...]] = []
    while words and len(found) < _MAX_LAYERS:
        if ASSIGNMENT.match(words[0]):
            words = words[1:]
            continue
        if words[:2] == ("node", "--run"):
            words = ("npm", "run", *words[2:])
        found.append(words)
        named = (program_of(words[0]), *words[1:3])
        if named[0] == "timeout":
            words = operands(words[1:], "-s -k")[1:]
        elif size := next((n for n in (3, 2, 1) if " ".join(named[:n]) in _WRAPPERS), 0):
            is_code = named[:2] == ("python", "-c")
            words = () if is_code else operands(words[size:], _WRAPPERS[" ".join(named[:size])])
        else:
            break
    return found


def program_of(word: str) -> str:
    return re.sub(
        r"^(python|pip)[\d.]+$|^(jest|mocha|vitest)\.m?js$|@[\w.]+$", r"\1\2", posixpath.basename(word)
    )


def kind_of_call(words: tuple[str, ...]) -> str:
    line = " ".join(word for word in words if not re.fullmatch(r"\+[\w.-]+", word))[:600]
    if words[-1] != "--version" and words[0] in _BY_TASK_NAME:
        named = kind_of_name(" ".join(words[1:])) or ("test" if words[-1] in ("cover", "coverage") else "")
        return "build" if "--install-only" in words else named or ("test" if words[0][1:] == "ox" else "work")
    kind = next((kind.strip() for kind, pattern in _KINDS.items() if re.match(pattern, line)), "work")
    return "test" if kind == "work" and kind_of_name(words[0]) == "test" else kind


def kind_of_name(name: str) -> str:
    kinds = [kind for kind, pattern in _NAMES.items() if re.search(_EDGE.format(pattern), name[:200])]
    prepares = re.search(
        r"(?i)setup|prepare|install|deps|build|init|creat|start|clean|migrat|seed|download", name
    )
    return next((kind for kind in kinds if not (kind == "test" and prepares)), "")
