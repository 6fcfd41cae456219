"""Changes a command of CI's into one that does the same in a sandbox."""

import re

from runner.environments.stated.expressions import SECRET, UNKNOWN

_WORD = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s;&|)]+)"""
_CARGO_FLAGS = re.compile(
    r"--(?:workspace|all|all-features|no-default-features|all-targets|locked|release|lib|bins|tests|no-fail-fast)(?!\S)"
    rf"|(?:--features|-F|-p|--package|--exclude|--manifest-path|--test)[ =]{_WORD}"
)
_MIGRATE = r"go install -tags postgres,mysql github.com/golang-migrate/migrate/v4/cmd/migrate@\1"
_REWRITES = [
    (re.compile(pattern), result)
    for pattern, result in (
        (f"[{UNKNOWN}{SECRET}]", ""),
        # The database's user needs no change of the system's user, and there is no display.
        (r"\bsudo +(?:-i +)?(?:-i?u +postgres +(?:-i +)?)?(?=psql|create(db|user)|mysql )", ""),
        (rf"\bxvfb-run(?: +(?:-[sn] +{_WORD}|--server-args={_WORD}|-\S+))* +", ""),
        (r"(\btox(?: \S+)*? -e)(?=\w)", r"\1 "),
        # One run has all the shards.
        (rf" --(?:shard(?:-id)?|num-shards|partition)[ =]{_WORD}| --splits[ =]\d+ --group[ =]\d+", ""),
        # The sandbox has one version of each language, and its own virtual environment comes first on PATH.
        (r"\bcargo \+\S+", "cargo"),
        (r"(?<![\w/.-])python3\.\d+(?= )", "python"),
        (r"(?<![\w/.-])(?:\./)?\.?v?env/bin/(?!activate)", ""),
        (r"(\bpip3? (?:install|sync)\b.*?) --(?:system|user)\b", r"\1"),
        # Many Go projects download this program, and the module proxy has its source.
        (r"^(?:curl|wget) .*golang-migrate/migrate/releases/download/(v4[\d.]+)/.*", _MIGRATE),
        # These goals send results away.
        (r" (?:\S*sonar\S*|coveralls\S*|--scan)(?=\s|$)(?<!\.py)", ""),
        (r"(?<![\w/])gotestsum (?:.*? )?-- ", "go test "),
        (r"^gotestsum(?!\S)[^;&|]*", "go test ./... "),
    )
]


def for_sandbox(command: str) -> str:
    if "<<" not in command:
        command = re.sub(r" *\\\n\s*", " ", command)
    for pattern, result in _REWRITES:
        command = pattern.sub(result, command)
    # These run the same tests as `cargo test`, and would first have to be compiled themselves.
    if found := re.fullmatch(r"((?:\w+=\S+ )*)cargo (?:nextest run|llvm-cov|tarpaulin)\b([^;&|]*)", command):
        return " ".join([f"{found[1]}cargo test", *_CARGO_FLAGS.findall(found[2])])
    return command.strip()
