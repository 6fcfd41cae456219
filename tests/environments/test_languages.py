"""What is detected for Node, Go and the JVM. Nothing runs; tests/real/test_languages.py runs them."""

import json
import os
import posixpath
import re
import subprocess
from types import SimpleNamespace

import pytest

from runner.checkout.core.git import Git
from runner.environments.baseline import BaselineFiles
from runner.environments.go import guess_go
from runner.environments.guess import Part
from runner.environments.jvm import guess_jvm
from runner.environments.node import guess_node
from runner.environments.pinned_tools import SCRIPTS, script_files
from tests.support.git import make_repo, write_files


@pytest.fixture
def part(tmp_path):
    def of(files, *lines, **versions):
        repo = make_repo(tmp_path / "app", files)
        checkout = SimpleNamespace(git=Git.at(repo / ".git"), baseline="HEAD")
        return Part(BaselineFiles(checkout), "/app", versions, lines, lines)

    return of


def package(test="jest", folder="", scripts=None, **more):
    text = json.dumps({"scripts": ({"test": test} if test else {}) | (scripts or {}), **more})
    return {posixpath.join(folder, "package.json"): text}


def engines(node):
    return package(engines={"node": node})


@pytest.mark.parametrize(
    ("files", "tool"),
    [
        (package(), "nodejs=24"),
        (engines("^20.9.0 || ^22.0.0"), "nodejs=22"),
        (engines(">= 18 < 21"), "nodejs=20"),
        (engines("23.x"), "nodejs@23"),
        (engines("20.11.1"), "nodejs@20.11.1"),
        (engines("any at all 1 ,"), "nodejs=24"),
        (engines(">=20") | {".nvmrc": "18"}, "nodejs=24"),
        (package() | {".nvmrc": "\ufefflts/iron\r\n"}, "nodejs=20"),
        (package() | {".nvmrc": "lts/*"}, "nodejs=24"),
        (package() | {".node-version": "v21.7.3"}, "nodejs@21"),
        (package(volta={"node": "18.19.0"}), "nodejs=18"),
        (package(devEngines={"runtime": [{"name": "node", "version": "^22.4"}]}), "nodejs=22"),
        (package(devDependencies={"@types/node": "^20.1.0"}), "nodejs=20"),
        (package() | {"package-lock.json": '{\n  "lockfileVersion": 1\n}'}, "nodejs=16"),
        (package(packageManager="pnpm@11.1.0") | {".nvmrc": "20"}, "nodejs=24"),
    ],
)
def test_node_is_a_release_that_fits(part, files, tool):
    assert guess_node(part(files))[0].tools[0] == tool


@pytest.mark.parametrize(
    ("files", "tools", "setup"),
    [
        (package(), (), "npm install --no-package-lock"),
        (package(packageManager="npm@10.2.0") | {"package-lock.json": ""}, ("npm@10.2.0",), "npm ci"),
        (package(packageManager="pnpm@9.1.0+sha512.ab"), ("pnpm@9.1.0",), "pnpm install --no-lockfile"),
        (package(packageManager="pnpm@https://a.test/b"), ("pnpm@9",), "pnpm install --no-lockfile"),
        (
            package() | {"pnpm-lock.yaml": "lockfileVersion: '6.0'\r\n" + "#\n" * (2 << 20)},
            ("pnpm@8",),
            "pnpm install --frozen-lockfile",
        ),
        (
            package(engines={"pnpm": ">=10"}) | {"pnpm-lock.yaml": "lockfileVersion: '9.0'"},
            ("pnpm@10",),
            "pnpm install --frozen-lockfile",
        ),
        (package() | {"yarn.lock": 'a@1:\n  version "1"'}, ("yarn@1",), "yarn install --frozen-lockfile"),
        (package() | {"yarn.lock": "__metadata:\n  version: 6"}, ("yarn@3",), "yarn install --immutable"),
        (
            package() | {"yarn.lock": "", ".yarnrc.yml": "yarnPath: .yarn/releases/yarn-4.9.2.cjs"},
            ("yarn@4.9.2",),
            "yarn install --immutable",
        ),
        (
            package() | {"bun.lock": "", ".bun-version": "1.2.2\n"},
            ("bun@1.2.2",),
            "bun install --frozen-lockfile",
        ),
    ],
)
def test_the_manager_is_the_pinned_one_or_fits_the_lock_file(part, files, tools, setup):
    guess = guess_node(part(files))[0]
    assert (guess.tools[1:], guess.setup) == (tools, setup)


def test_of_two_lock_files_the_one_that_ci_uses_counts(part):
    files = package() | {"yarn.lock": "", "package-lock.json": ""}
    assert guess_node(part(files, "npm install -g yarn", "npm ci"))[0].setup == "npm ci"


@pytest.mark.parametrize(
    ("files", "checks"),
    [
        (package("jest --watchAll -i"), ["npx -c 'jest -i'"]),
        (package("vitest watch", scripts={"pretest": "tsc"}), ["npx -c 'tsc && vitest'"]),
        (package("jest --watchAll=false"), ["npm test"]),
        (package("jest") | {"bun.lock": ""}, ["bun run test"]),
        (package(None) | {"bun.lock": "", "a.test.ts": ""}, ["bun test"]),
        (package(None, devDependencies={"vitest": "3"}) | {"a.spec.ts": ""}, ["npx vitest run"]),
        (
            package(None, scripts={"test:api": "mocha", "test:watch": "mocha -w", "test:web": "cypress run"}),
            ["npm run test:api"],
        ),
    ],
)
def test_the_check_runs_the_tests_once_and_ends(part, files, checks):
    assert list(guess_node(part(files))[0].checks) == checks


def test_members_that_others_load_are_built_in_order(part):
    def member(name, main, *needs):
        return package(
            "jest",
            f"p/{name}",
            {"build": "tsc"},
            name=name,
            main=main,
            dependencies=dict.fromkeys(needs, "*"),
        )

    files = package(None, workspaces=["p/*"]) | {"p/plain/src/a.js": ""}
    files |= member("app", "dist/a.js", "b", "plain") | member("b", "./dist/a.js", "c")
    files |= member("c", "lib/a.js") | member("plain", "src/a.js")

    assert re.findall(r"cd ./p/(\w+) && npm run build", guess_node(part(files))[0].setup) == ["c", "b"]


def test_a_browser_that_only_the_lock_file_names_is_not_downloaded(part):
    files = package() | {"package-lock.json": '"node_modules/cypress": {},\n"node_modules/electron-to-x": {}'}
    assert guess_node(part(files))[0].env == {"CYPRESS_INSTALL_BINARY": "0"}


@pytest.mark.parametrize(
    ("lines", "ci", "tool", "toolchain"),
    [
        ("go 1.23", "", "go=1.23", None),
        ("go 1.16", "", "go", None),
        ("go 1.16", "1.19.x", "go=1.19", None),
        ("go 1.23", "stable", "go", None),
        ("go 1.22\r\ntoolchain go1.24.2", "", "go=1.24", None),
        ("go 1.24.0", "1.23.2", "go=1.24", None),
        ("go 1.22", "1.23.2", "go", "go1.23.2+auto"),
        ("go 1.40", "", "go", "go1.40.0+auto"),
    ],
)
def test_go_is_the_stated_release_and_no_older_than_the_module_needs(part, lines, ci, tool, toolchain):
    (guess,) = guess_go(part({"go.mod": f"module a\n{lines}\n"}, go=ci))
    assert (guess.tools, guess.env.get("GOTOOLCHAIN")) == ((tool,), toolchain)


@pytest.mark.parametrize(
    ("files", "setup"),
    [
        ({}, "go mod download && (go test -race -tags=db -exec=true ./... || true)"),
        ({"vendor/modules.txt": ""}, "(go test -race -tags=db -exec=true ./... || true)"),
        (
            {"a.go": 'import "C"', "include/a.h": ""},
            "go mod download && (go build -race -tags=db std || true)",
        ),
    ],
)
def test_gos_setup_compiles_as_ci_does_what_the_cache_can_be_trusted_with(part, files, setup):
    (guess,) = guess_go(part({"go.mod": "module a", **files}, 'go test -v -race -tags="db" ./...'))
    assert guess.setup == setup


def pom(text):
    return {"pom.xml": f"<project>{text}</project>"}


def gradle(version, text=""):
    url = f"distributionUrl=https\\://a.test/gradle-{version}-bin.zip\r\n"
    return {"build.gradle": text, "gradle/wrapper/gradle-wrapper.properties": url}


TOOLCHAIN = "java.toolchain.languageVersion = JavaLanguageVersion.of({})"


@pytest.mark.parametrize(
    ("files", "ci", "tools"),
    [
        (pom(""), "", "openjdk=21 maven"),
        (pom(""), "11", "openjdk=11 maven"),
        (pom("<maven.compiler.release>25</maven.compiler.release>"), "", "openjdk=25 maven"),
        (pom("<maven.compiler.release>8</maven.compiler.release>"), "", "openjdk=11 maven"),
        (pom("<maven.compiler.source>1.7</maven.compiler.source>"), "21", "openjdk=8 maven"),
        (pom("<v>17</v><source>${v}</source><!-- <source>25</source> -->"), "8", "openjdk=17 maven"),
        (pom("") | {".sdkmanrc": "java=23.0.1-tem\nmaven=3.9.6"}, "", "openjdk@23 maven@3.9.6"),
        (
            pom("")
            | {".mvn/wrapper/maven-wrapper.properties": "distributionUrl=a/apache-maven-3.8.2-bin.zip"},
            "",
            "openjdk=21 maven@3.8.2",
        ),
        (gradle("7.4.2"), "", "openjdk=17 gradle@7.4.2"),
        (gradle("6.9"), "21", "openjdk=11 gradle@6.9"),
        (gradle("8.5", TOOLCHAIN.format(17)), "", "openjdk=17 gradle@8.5"),
        (gradle("9.1.0", TOOLCHAIN.format(11)), "", "openjdk=17 gradle@9.1.0 jdk@11"),
        (gradle("8.5", TOOLCHAIN.format(21) + TOOLCHAIN.format(8)), "17", "openjdk=17 gradle@8.5 jdk@21,8"),
        (
            gradle("8.5", TOOLCHAIN.format("libs.versions.jdk.get()"))
            | {"gradle/libs.versions.toml": 'javapoet = "1.13.0"\njdk = "17"'},
            "",
            "openjdk=17 gradle@8.5",
        ),
    ],
)
def test_the_jdk_fits_the_sources_and_the_build_tool(part, files, ci, tools):
    assert guess_jvm(part(files, openjdk=ci))[0].tools == tuple(tools.split())


def test_where_no_jdk_is_stated_a_newer_one_is_tried_next(part):
    guesses = guess_jvm(part(pom("<java.version>1.8</java.version>")))
    assert [guess.tools[0] for guess in guesses] == ["openjdk=8", "openjdk=21"]


def test_sbt_gets_a_note_and_no_check(part):
    (guess,) = guess_jvm(part({"build.sbt": ""}))
    assert not guess.checks and 'check = "sbt test"' in guess.notes[0]


@pytest.mark.parametrize(("own", "checks"), [({}, 1), ({"a.test.js": ""}, 2)])
def test_members_are_not_tested_again_where_the_tops_runner_has_only_their_tests(part, own, checks):
    files = package("jest --maxWorkers 2", workspaces=["p/*"]) | package("yarn jest", "p/a")
    assert len(guess_node(part(files | {"p/a/a.test.js": ""} | own))[0].checks) == checks


@pytest.mark.parametrize(
    ("said", "status", "ends", "starts"),
    [
        ("BUILD SUCCESS", 0, 0, 2),
        ("[ERROR] COMPILATION ERROR", 1, 0, 3),
        ("[ERROR] Failed to execute goal on project a: Could not resolve dependencies", 1, 1, 3),
    ],
)
def test_the_jvms_setup_fails_only_on_a_download_and_is_repeated_only_for_new_build_files(
    tmp_path, said, status, ends, starts
):
    maven = f"#!/bin/sh\necho >>~/starts; echo '{said}'; exit {status}"
    script = script_files()[f"{SCRIPTS}/without-tests.sh"]
    write_files(tmp_path, {"bin/mvn": maven, "setup.sh": script, ".m2/repository/a": "", "app/pom.xml": ""})
    (tmp_path / "bin/mvn").chmod(0o755)
    env = {"HOME": str(tmp_path), "PATH": f"{tmp_path}/bin:{os.defpath}"}

    for changed in ("pom.xml", "src/A.java", "core/pom.xml"):
        write_files(tmp_path / "app", {changed: "new"})
        done = subprocess.run(["bash", "../setup.sh", "mvn", "test"], cwd=tmp_path / "app", env=env)
        assert done.returncode == ends

    assert (tmp_path / "starts").read_text() == "\n" * starts
