"""Real clients in a sandbox, between the host's mirror and a private registry that has the same names."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import trustme

from tests.support.git import make_repo, write_files
from tests.support.origin import http_origin
from tests.support.packages import publish_crate, publish_npm_package, publish_wheel

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

OWN = "https://own.test"
NODE_CLIENTS = {
    "yarn": "yarn@1",
    "berry": "@yarnpkg/cli-dist@4",
    "pnpm": "pnpm@10",
    "bun": "@oven/bun-linux-x64",
}
PACKAGE = {
    "package.json": json.dumps({"name": "app", "version": "1.0.0", "dependencies": {"greet": "1.0.0"}})
}
PYPROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["greet"]\n'
YARN, BERRY = "node $C/yarn/bin/yarn.js install", "touch yarn.lock; node $C/berry/bin/yarn.js install"
PNPM, BUN = "node $C/pnpm/bin/pnpm.cjs install", "$C/bun/bin/bun install"
PIP, UV_PIP = "pip install -t to -r requirements.txt", "$C/uv pip install --target to -r requirements.txt"
NPMRC = {**PACKAGE, ".npmrc": f"registry={OWN}/"}
GO = "GOROOT=$C GONOSUMDB=x.test $C/go list -m -versions x.test/greet"
CARGO = "RUSTC=$C/rustc $C/cargo generate-lockfile"
CRATE = {"Cargo.toml": '[package]\nname = "a"\n[lib]\npath = "a.rs"\n[dependencies]\ngreet = "1"'}
SOURCE = '[source.crates-io]\nreplace-with = "x"\n[source.x]\nregistry = "sparse+{}/crates/"'
# For each case: the command, the repository's files, and the server that must be the only one asked.
CASES = {
    "npm": ("npm install", PACKAGE, "mirror"),
    "npm-npmrc": ("npm install", NPMRC, "own"),
    "pnpm": (PNPM, PACKAGE, "mirror"),
    "pnpm-npmrc": (PNPM, NPMRC, "own"),
    "yarn": (YARN, PACKAGE, "mirror"),
    "yarn-npmrc": (YARN, NPMRC, "own"),
    "yarn-yarnrc": (YARN, {**PACKAGE, ".yarnrc": f'registry "{OWN}"'}, "own"),
    "yarn-lock": (
        f"{YARN} --frozen-lockfile",
        {
            **PACKAGE,
            "yarn.lock": 'greet@1.0.0:\n  version "1.0.0"\n  resolved "https://alias.test/greet-1.0.0.tgz"\n',
        },
        "mirror",
    ),
    "berry": (BERRY, PACKAGE, "mirror"),
    "berry-yarnrc": (BERRY, {**PACKAGE, ".yarnrc.yml": f'npmRegistryServer: "{OWN}"'}, "own"),
    "bun-npmrc": (BUN, NPMRC, "own"),
    "bun-bunfig": (BUN, {**PACKAGE, "bunfig.toml": f'[install]\nregistry = "{OWN}/"'}, "own"),
    "pip": (PIP, {"requirements.txt": "greet"}, "mirror"),
    "pip-i": (PIP, {"requirements.txt": f"-i {OWN}/simple\ngreet"}, "own"),
    "pip-alias": (PIP, {"requirements.txt": "-i https://alias.test/simple\ngreet"}, "mirror"),
    "pip-conf": (
        f"PIP_CONFIG_FILE=pip.conf {PIP}",
        {"requirements.txt": "greet", "pip.conf": f"[global]\nindex-url = {OWN}/simple"},
        "own",
    ),
    "uv-i": (UV_PIP, {"requirements.txt": f"-i {OWN}/simple\ngreet"}, "own"),
    "uv-alias": (UV_PIP, {"requirements.txt": "-i https://alias.test/simple\ngreet"}, "mirror"),
    "uv-index": (
        "$C/uv sync",
        {"pyproject.toml": f'{PYPROJECT}[[tool.uv.index]]\nurl = "{OWN}/simple"\ndefault = true'},
        "own",
    ),
    "poetry-source": (
        "PYTHONPATH=$C/poetry python -m poetry lock",
        {"pyproject.toml": f'{PYPROJECT}[[tool.poetry.source]]\nname = "own"\nurl = "{OWN}/simple"'},
        "own",
    ),
    "cargo-config": (CARGO, {**CRATE, ".cargo/config.toml": SOURCE.format(OWN)}, "own"),
    "cargo-alias": (CARGO, {**CRATE, ".cargo/config.toml": SOURCE.format("https://alias.test")}, "mirror"),
    "go": (GO, {"a": ""}, "mirror"),
    "go-env": (f"GOROOT=$C $C/go env -w GOPROXY={OWN}; {GO}", {"a": ""}, "own"),
    "uv-toml": ("$C/uv sync", {"pyproject.toml": PYPROJECT, "uv.toml": f'index-url = "{OWN}/simple"'}, "own"),
}


def publish(root, host):
    publish_wheel(root)
    locked = json.loads(publish_npm_package(root)["package-lock.json"])["packages"]["node_modules/greet"]
    dist = {"tarball": f"https://{host}/greet-1.0.0.tgz", "integrity": locked["integrity"]}
    version = {"name": "greet", "version": "1.0.0", "dist": dist}
    document = {"name": "greet", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    document["time"] = {"1.0.0": "2020-01-01T00:00:00.000Z"}  # Yarn takes no release that may be new.
    publish_crate(root)
    module = {"x.test/greet/@v/list": "v1.0.0", "x.test/greet/@v/v1.0.0.info": '{"Version": "v1.0.0"}'}
    module["x.test/greet/@v/v1.0.0.mod"] = "module x.test/greet"
    write_files(
        root, {"greet": json.dumps(document), "crates/config.json": '{"dl": "https://x.test"}', **module}
    )


def gather_clients(folder):
    wanted = [f"{name}@npm:{package}" for name, package in NODE_CLIENTS.items()]
    subprocess.run(["npm", "install", "--ignore-scripts", "--prefix", folder, *wanted], check=True)
    clients, uv = folder / "node_modules", Path(sys.executable).with_name("uv")
    subprocess.run(
        [uv, "pip", "install", "--python-version=3.11", "--target", clients / "poetry", "poetry"], check=True
    )
    cargo = subprocess.check_output(["rustup", "which", "cargo"], text=True).strip()
    for program in (uv, shutil.which("go"), cargo):
        shutil.copy(program, clients)
    # To resolve, cargo needs only the compiler's version.
    (clients / "rustc").write_text(
        f"#!/bin/sh\necho '{subprocess.check_output(['rustc', '-vV'], text=True)}'"
    )
    (clients / "rustc").chmod(0o755)
    return clients


# Bun's configuration depends on the whole repository, so its plain case needs one without an .npmrc.
@pytest.mark.parametrize("cases", [CASES, {"bun": (BUN, PACKAGE, "mirror")}], ids=["all", "bun"])
def test_each_client_takes_the_repositorys_registry_and_else_the_hosts(covey, tmp_path, cases):
    covey.seconds, authority = 800, trustme.CA()
    authority.cert_pem.write_to_path(ca_file := covey.home / "ca.pem")
    covey.configure(f'ca_file = "{ca_file}"')
    files = {f"{case}/{name}": text for case, (_, own, _) in cases.items() for name, text in own.items()}
    checkout = Path(covey.json("checkout", make_repo(tmp_path / "app", files))["path"])
    shutil.move(gather_clients(tmp_path), checkout / "clients")
    script = "C=$PWD/clients\n" + "\n".join(
        f"curl -so /dev/null https://mirror.test/case/{case} -o /dev/null https://own.test/case/{case}\n"
        f"rm -rf ~/.cache/* ~/.yarn ~/.bun ~/.cargo\n"
        f"(cd {case}; {command}) >log 2>&1 || {{ echo {case}; tail log; }}"
        for case, (command, _, _) in cases.items()
    )
    for name in ("mirror", "own"):
        publish(tmp_path / name, f"{name}.test")
    with (
        http_origin(tmp_path / "mirror", authority.issue_cert("mirror.test")) as mirror,
        http_origin(tmp_path / "own", authority.issue_cert("own.test")) as own,
    ):
        policy = covey.policy(f"""
            sub.env.npm_config_registry = "https://mirror.test/"
            sub.env.PIP_INDEX_URL = "https://mirror.test/simple"
            sub.env.GOPROXY = "https://mirror.test"
            sub.egress = [
              {{ host = "mirror.test", to = "127.0.0.1:{mirror.port}", read_only = true }},
              {{ host = "own.test", to = "127.0.0.1:{own.port}", read_only = true }},
              {{ host = "alias.test", redirect = "https://mirror.test/", read_only = true }},
            ]""")
        script += (
            f"\ncd {min(cases)}; npm publish --//mirror.test/:_authToken=x 2>&1 | grep -c 'is read-only'"
        )
        done = covey("exec", "--repo", checkout, "--policy", policy, "--", "bash", "-c", script)

    asked = {case: set() for case in cases}
    for name, server in {"mirror": mirror, "own": own}.items():
        for path, _ in server.requests:
            if path.startswith("/case/"):
                servers = asked[path.removeprefix("/case/")]
            elif "greet" in path:
                servers.add(name)
    assert done.stdout == "1\n", done.stdout
    assert asked == {case: {server} for case, (_, _, server) in cases.items()}
