"""What the common actions of GitHub's marketplace amount to. Any other is passed over."""

import re
from collections.abc import Mapping

from runner.environments.packages import FOR_PROGRAM
from runner.environments.stated.draft import Draft
from runner.environments.stated.expressions import SECRET, UNKNOWN
from runner.environments.stated.images import Container, kind_of
from runner.environments.stated.tasks import joined

# By the end of the action's name: the tool that it installs, and the input with the version.
_INSTALLS = {
    r"setup-python": ("python", "python-version"),
    r"setup-node": ("nodejs", "node-version"),
    r"setup-go": ("go", "go-version"),
    r"setup-java|setup-graalvm": ("openjdk", "java-version"),
    r"toolchain|setup-rust.*": ("rust", "toolchain"),
    r"setup-uv": ("uv", "version"),
    r"(install|setup|actions)-poetry": ("poetry", "version"),
    r"setup-pdm": ("pdm", "version"),
    r"pnpm/action-setup": ("pnpm", "version"),
    r"setup-bun": ("bun", "bun-version"),
}
_COMMANDS = {
    r"actions-rs/cargo": "cargo {command} {args}",
    r"gradle-(build|command)-action|setup-gradle": "./gradlew {arguments}",
    r"xvfb.*|headless-gui": "{run}",
    r"retry(-action)?|wretry\.action": "{command}",
    r"codeclimate-action": "{coverageCommand}",
    r"actions-yarn": "yarn {cmd}",
}
_SERVICE_INPUTS = {
    "USER": "user(name)?",
    "PASSWORD": "password",
    "DATABASE": "db|database",
    "ROOT_PASSWORD": "root.password",
}


def use(draft: Draft, action: str, given: Mapping[str, str], env: Mapping[str, str]) -> None:
    name, _, ref = action[:200].lower().partition("@")
    for pattern, (tool, key) in _INSTALLS.items():
        if re.search(rf"(?:{pattern})$", name):
            # The action for Rust is often given its version as its ref.
            by_ref = ref if tool == "rust" and re.fullmatch(r"stable|nightly|1\.[\d.]+", ref) else ""
            draft.versions[tool] = _version(draft, given, key) or by_ref or draft.versions.get(tool, "")
    if version := _version(draft, given, "python-version"):
        draft.versions["python"] = version
    for pattern, command in _COMMANDS.items():
        inputs = re.findall(r"\{(\w+)\}", command)
        if re.search(rf"(?:{pattern})$", name) and given.get(inputs[0]):
            folder = given.get("working-directory") or given.get("build-root-directory", "")
            draft.run(command.format_map({key: given.get(key, "") for key in inputs}), folder, env)
    if found := re.search(
        r"(?:setup|install)-(just|task|ninja|protoc|pixi|ffmpeg|pandoc|deno|hatch|cmake)$", name
    ):
        draft.tools.append(FOR_PROGRAM[found[1]])
    elif re.search(r"apt.*-(action|install)|install.*apt", name):
        draft.add_packages(given.get("packages", "").split())
    elif name.endswith("compose-action"):
        paths = "".join(f" -f {path}" for path in given.get("compose-file", "").split())
        draft.run(
            f"docker compose{paths} up {' '.join(given.get('services', '').split())}",
            given.get("cwd", ""),
            env,
        )
    elif name == "cypress-io/github-action" and given.get("runTests") != "false":
        draft.lost_tests.append("Cypress needs a browser")
    elif found := re.search(r"/.*(postgis|postgres|mysql|mariadb|mongo|redis|valkey)", name):
        draft.add_service(_service(found[1], given))


def _version(draft: Draft, given: Mapping[str, str], key: str) -> str:
    """Of several lines the last, which is the one that the action puts first on PATH."""
    text, files = given.get(key, ""), draft.reader.tasks.files
    path = joined("", given.get(f"{key}-file", ""))
    if not text and path and path in files:
        text = re.sub(r"#.*", "", files.text(path))
        if path.endswith(("go.mod", "go.work")):
            text = "\n".join(re.findall(r"(?m)^(?:go |toolchain go)(\S+)", text))
        elif len(text.split()) != 1:
            return ""  # A manifest, which is read with the rest of its language's files.
    last = text.strip().rpartition("\n")[2].strip()[:40]
    return "" if UNKNOWN in last or SECRET in last else last


def _service(image: str, given: Mapping[str, str]) -> Container:
    def stated(pattern: str) -> str:
        wanted = re.compile(rf"([a-z]+[ _-])?(?<!root.)({pattern})")
        return next((value for key, value in given.items() if wanted.fullmatch(key.lower())), "")

    prefix = {"mysql": "MYSQL", "mongodb": "MONGO", "redis": "REDIS"}.get(kind_of(image), "POSTGRES")
    env = {f"{prefix}_{name}": stated(pattern) for name, pattern in _SERVICE_INPUTS.items()}
    port = stated("port")
    return Container(image, f"{image}:{stated('version')}", env, (f"{port}:{port}",))
