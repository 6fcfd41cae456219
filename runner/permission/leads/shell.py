"""The files that shell commands run. A file that is only an argument, as to a linter, is not among them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import dropwhile, pairwise

from runner.environments.node_calls import MANAGERS, MONOREPO_TOOLS, read_call
from runner.permission.leads.lead import VARIABLE, Lead, enters, packages_above, without_variables
from runner.permission.leads.packages import script_leads

_MAX_WORDS = 200
_MAX_EXECUTED = 20
_COMMENT = re.compile(r"(?:^|(?<=\s))#.*")
# This cuts inside quotes too. A shell's grammar would miss the commands in `sh -c`, "$(…)" and PowerShell.
_BETWEEN_COMMANDS = re.compile(r"[\n;&|()`]")
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s"'])+""")
_ASSIGNMENT = re.compile(r"[\w-]+=")
_BEFORE_COMMAND = re.compile(
    r"if|then|elif|else|do|while|until|[!{]|sudo|env|exec|time|timeout|nohup|nice|command|xargs|xvfb-run"
    r"|retry|call|cross-env|-.*|\d+[smh]?|\w+=.*"
)
_INTERPRETER = re.compile(
    r"(?:ba|da|z|k)?sh|python[\d.]*|pypy3?|node|tsx|ts-node|vite-node|jiti|zx|deno|bun|ruby|perl|php|lua"
    rf"|pwsh|powershell|Rscript|groovy|elixir|julia|uv|pipx|{VARIABLE}"
)
_SCRIPT = re.compile(r".+\.(?:py|[cm]?[jt]s|rb|pl|php|lua|R|groovy|exs|jl|go)")
_SHELL_SCRIPT = re.compile(r".+\.(?:sh|bash|zsh|ps1|bat|cmd)")
# Lists and the patterns of a `case` put such names where a command would stand.
_NO_PROGRAM = re.compile(r".*(\*.*|\.(toml|lock|json|ya?ml|md|txt|xml|html|css|[ch]|cc|cpp|rs|go|java|kt))")
_ONLY_LOOKS = re.compile(r"shellcheck|shfmt|echo|printf|chmod|git|grep|ls|rm|find|test|\[+|bats|prettier")
_PRELOADS = ("-r", "--require", "--import", "--loader", "--env-file")
_FOLDER_OPTIONS = ("-C", "--directory", "--prefix", "--cwd", "--dir")
_TASK_FILES = {
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
    "rake": ("Rakefile",),
    "invoke": ("tasks.py",),
    "fastlane": ("fastlane/Fastfile",),
}
_LAUNCHERS = ("run", "exec", "-m", "uvx", "npx", "--")
_STARTS_PACKAGES = (*MANAGERS, "npx", "pnpx", "bunx", "corepack")


def command_leads(text: str, *, surely: bool = True) -> Iterator[Lead]:
    """Unless the text is `surely` commands, a path by itself is not taken for one."""
    plain = without_variables(_COMMENT.sub("", text.replace("\r\n", "\n")).replace("\\\n", " "))
    for command in _BETWEEN_COMMANDS.split(plain):
        words = [re.sub("[\"']", "", word) for word in _WORD.findall(command)[:_MAX_WORDS]]
        for option, word in pairwise(words):
            if option in ("-c", "-lc", "-ec", "eval") and " " in word:
                yield from command_leads(word)
        yield from _leads([word.replace("\\", "/") for word in words], surely)


def _leads(words: list[str], surely: bool) -> Iterator[Lead]:
    command = list(dropwhile(_BEFORE_COMMAND.fullmatch, words))
    program = command[0] if command else ""
    yield from _hook_folders(words)
    if _ONLY_LOOKS.fullmatch(program):
        return
    for word in words:
        path = word.partition("=")[2] if _ASSIGNMENT.match(word) else word.lstrip("<")
        if _SHELL_SCRIPT.fullmatch(path) and (program == "for" or "*" not in path):
            yield Lead("runs", path)
    if (
        "/" in program
        and not _NO_PROGRAM.fullmatch(program)
        and (surely or (program.startswith("./") and command[1:]))
    ):
        yield Lead("runs", program)
    if program in ("cd", "pushd") and command[1:]:
        yield enters(command[1])
    if program in ("source", ".", "source_env", "source_env_if_exists", "dotenv") and command[1:]:
        yield Lead("runs", command[1])
    for at, word in enumerate(command):
        name, arguments = word.rpartition("/")[2], command[at + 1 :]
        is_called = at == 0 or command[at - 1] in _LAUNCHERS
        if name == "node" and arguments[:1] == ["--run"]:
            name, arguments = "npm", ["run", *arguments[1:]]
        if _INTERPRETER.fullmatch(name) and (is_called or name != VARIABLE):
            yield from _interpreted(name, arguments)
        if program in _STARTS_PACKAGES and (tool := name.partition("@")[0]) in (*MANAGERS, *MONOREPO_TOOLS):
            name, is_called = tool, True
        if is_called and surely:
            yield from _tasks(name, arguments)


def _hook_folders(words: list[str]) -> Iterator[Lead]:
    parts = [part for word in words for part in word.split("=") if part != "install"]
    for before, word in pairwise(parts):
        if before.lower() in ("core.hookspath", "husky") and word != "init":
            yield Lead("takes git hooks from", word, "folder")


def _interpreted(interpreter: str, arguments: list[str]) -> Iterator[Lead]:
    """Its first argument that is no option is the script."""
    for before, word in pairwise(["", *arguments]):
        if before == "-m":
            module = word.replace(".", "/")
            for path in (f"{module}.py", f"{module}/__main__.py", *packages_above(module)):
                yield Lead("runs", path)
            return
        if word in ("-c", "--check", "--test") or (word == "-n" and interpreter.endswith("sh")):
            return
        if before in (*_FOLDER_OPTIONS, "--project"):
            yield enters(word)
            continue
        if word.startswith("-") or word == "run" or before in ("-W", "-X", "-o", "--with", "--python"):
            continue
        if _SCRIPT.fullmatch(word) or interpreter.endswith("sh") or (interpreter != VARIABLE and "/" in word):
            yield Lead("runs", word)
            if interpreter == "node" and not _SCRIPT.fullmatch(word):
                yield from (Lead("runs", word + ending) for ending in (".js", "/index.js"))
        if before not in _PRELOADS:
            return


def _tasks(name: str, arguments: list[str]) -> Iterator[Lead]:
    options = dict(pairwise(part for word in arguments for part in word.split("=", 1)))
    folder = next((f"{options[option]}/" for option in _FOLDER_OPTIONS if option in options), "")
    plain = tuple(word for word in arguments if not word.startswith("-") and "=" not in word)
    if name in ("make", "gmake"):
        files = [options["-f"]] if "-f" in options else ["GNUmakefile", "Makefile"]
        yield from (Lead("runs", folder + file, "make", plain) for file in files)
    elif name == "just":
        yield from (Lead("runs", file, "just", plain) for file in ("justfile", ".justfile"))
    elif name == "task":
        yield from (Lead("runs", f"Taskfile.{end}", "task", plain or ("default",)) for end in ("yml", "yaml"))
    elif name in (*MANAGERS, *MONOREPO_TOOLS):
        yield from script_leads(name, arguments, folder)
        if "exec" in arguments and read_call(name, arguments).may_reach_members:
            for lead in _leads(arguments[arguments.index("exec") + 1 :][:_MAX_EXECUTED], False):
                yield replace(lead, path=f"**/{lead.path.removeprefix('./')}")
    elif name in _TASK_FILES:
        yield from (Lead("runs", file) for file in _TASK_FILES[name])
    elif name == "go" and plain[:1] == ("run",) and plain[1:]:
        yield Lead("runs", plain[1] if plain[1].endswith(".go") else f"{plain[1]}/main.go")
    elif name == "buildkite-agent" and "upload" in options:
        yield Lead("includes", options["upload"])
    elif name == "pre-commit" and (config := options.get("-c") or options.get("--config")):
        yield Lead("includes", config)
