"""Small projects in Node, Go and the JVM, with no configuration but `covey init`, against real registries."""

import json
import shutil

import pytest

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]


NODE_TEST = 'const assert = require("assert"); require("node:test")("works", async () => {{ {} }});'


def package(test="node --test", **more):
    return json.dumps({"name": "app", "version": "1.0.0", "scripts": {"test": test}, **more})


@pytest.mark.parametrize(
    ("pin", "locker"),
    [
        ("npm@10.2.0", "npm install --package-lock-only"),
        ("pnpm@8.15.1", "npx -y pnpm@8.15.1 install --lockfile-only"),
        ("pnpm@10.18.0", "npx -y pnpm@10.18.0 install --lockfile-only"),
        ("yarn@1.22.19", "npx -y yarn@1.22.19 install"),
        ("yarn@4.9.2", "npx -y -p @yarnpkg/cli-dist@4.9.2 yarn install --no-immutable"),
        ("bun@1.2.2", "npx -y bun@1.2.2 install"),
    ],
    ids=lambda value: value.split()[0],
)
def test_each_manager_installs_and_tests_at_its_pinned_version(checked, pin, locker):
    agent = f'assert(process.env.npm_config_user_agent.startsWith("{pin.replace("@", "/")} "));'
    files = {
        "package.json": package(packageManager=pin, dependencies={"ms": "2.1.3"}),
        "a.test.js": NODE_TEST.format(f'assert.equal(require("ms")("1s"), 1000); {agent}'),
    }
    assert checked(files, locker)["tests"]["ran"] == 1


def test_a_native_addon_builds_and_a_browser_is_not_downloaded(checked):
    source = "#include <node_api.h>\n#include <uv.h>\nNAPI_MODULE_INIT() { return exports; }\n"
    files = {
        "package.json": package(devDependencies={"puppeteer": "22"}, engines={"node": "^20.9.0 || ^22.0.0"}),
        "binding.gyp": '{"targets": [{"target_name": "a", "sources": ["a.c"]}]}',
        "a.c": source,
        "a.test.js": NODE_TEST.format(
            'require("./build/Release/a.node"); assert.match(process.version, /v22/)'
        ),
    }
    assert checked(files)["tests"]["ran"] == 1


@pytest.mark.parametrize("runner", ["jest --watchAll", "mocha --watch"])
def test_a_watching_script_ends_and_its_mocks_of_http_work(checked, runner):
    test = """it("asks", async () => {
      require("nock")("https://shop.test").get("/price").reply(200, "three");
      require("assert").equal((await require("axios").get("https://shop.test/price")).data, "three");
    });"""
    wanted = {"nock": "13", "axios": "1.7", runner.split()[0]: "*"}
    files = {"package.json": package(runner, devDependencies=wanted), "test/a.test.js": test}
    assert checked(files)["tests"]["ran"] == 1


def test_a_member_is_built_before_the_tests_of_another(checked):
    library = {"name": "lib", "version": "1.0.0", "main": "dist/a.js", "scripts": {"build": "cp -r src dist"}}
    files = {
        "package.json": json.dumps({"workspaces": ["p/*"]}),
        "p/lib/package.json": json.dumps(library),
        "p/lib/src/a.js": "exports.price = 3;",
        "p/app/package.json": package(dependencies={"lib": "1.0.0"}),
        "p/app/a.test.js": NODE_TEST.format('assert.equal(require("lib").price, 3)'),
    }
    assert checked(files)["tests"]["ran"] == 1


@pytest.mark.parametrize(
    ("lines", "pin", "version"),
    [("go 1.23", "", "go1.23."), ("go 1.26.8", "", "go1.26.8"), ("go 1.22", "golang 1.24.0", "go1.24.0")],
)
def test_go_is_the_release_that_the_project_asks_for_and_has_cgo(checked, lines, pin, version):
    files = {
        "go.mod": f"module shop\n{lines}\n",
        ".tool-versions": pin,
        "a.go": 'package shop\n// static int three() { return 3; }\nimport "C"\nvar Price = int(C.three())\n',
        "a_test.go": 'package shop\nimport ("runtime"; "strings"; "testing")\nfunc TestA(t *testing.T) {'
        f' if Price != 3 || !strings.HasPrefix(runtime.Version(), "{version}") {{ t.Fail() }} }}',
    }
    assert checked(files)["tests"]["ran"] == 1


def junit(java):
    return {
        "src/test/java/SumTest.java": "class SumTest { @org.junit.jupiter.api.Test void runs() {"
        " org.junit.jupiter.api.Assertions.assertEquals("
        f'"{java}", System.getProperty("java.specification.version")); }} }}'
    }


def test_maven_is_the_wrappers_and_its_check_downloads_nothing(checked):
    pom = """<project><modelVersion>4.0.0</modelVersion>
    <groupId>t</groupId><artifactId>app</artifactId><version>1</version>
    <properties><maven.compiler.release>17</maven.compiler.release></properties>
    <dependencies><dependency><groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter</artifactId>
    <version>5.10.2</version></dependency></dependencies></project>"""
    files = {
        "pom.xml": pom,
        ".mvn/wrapper/maven-wrapper.properties": "distributionUrl=https://m.test/apache-maven-3.9.1-bin.zip",
        ".covey/environment.toml": 'check = "mvn -B --offline --show-version test"',
    }
    result = checked(files | junit(17))
    assert result["tests"]["ran"] == 1 and "Apache Maven 3.9.1 " in result["output"]


@pytest.mark.skipif(not shutil.which("micromamba"), reason="It gives the Gradle that writes the wrapper.")
def test_a_wrapper_whose_site_is_closed_runs_the_nearest_gradle_with_its_toolchain(checked, tmp_path):
    build = """plugins { id 'java'; id 'io.spring.dependency-management' version '1.1.7' }
    repositories { mavenCentral() }
    java.toolchain.languageVersion = JavaLanguageVersion.of(11)
    dependencies { testImplementation 'org.junit.jupiter:junit-jupiter:5.10.2'
                   testRuntimeOnly 'org.junit.platform:junit-platform-launcher' }
    test { useJUnitPlatform() }"""
    tools = tmp_path / "tools"
    wrap = (
        f"touch settings.gradle && micromamba create -qy -p {tools} -c conda-forge gradle=9 openjdk=17 && "
        f"micromamba run -p {tools} gradle --no-daemon -g {tools}/home wrapper --no-validate-url "
        "--gradle-distribution-url https://gradle.test/gradle-9.1.0-bin.zip && mv later build.gradle"
    )
    files = {"later": build, ".covey/environment.toml": 'check = "./gradlew --offline --no-daemon test"'}
    assert checked(files | junit(11), wrap)["tests"]["ran"] == 1
