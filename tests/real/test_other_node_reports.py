"""The probes for AVA, Jasmine, node-tap and tape, around the real runners, both old and new."""

import os
import subprocess

import pytest

from tests.support.host_checks import HostProject, path_with

pytestmark = pytest.mark.long

RELEASES = ["ava@3", "ava@6", "ava@8", "jasmine@3", "jasmine@7", "tap@16", "tap@21", "tape@4", "tape@5"]
COMMANDS = {
    "ava": "ava",
    "jasmine": "jasmine 'test/*.js'",
    "tap@16": "tap --no-coverage",
    "tap@21": "tap --disable-coverage --allow-empty-coverage",
    "tape": "tape 'test/*.js'",
}
# Each defines `check(title, body)` and `skip(title)`. The body gets a function that asserts.
TAP = """
const check = (title, body) => test(title, (t) => { body((holds, text) => t.ok(holds, text)); t.end(); });
const skip = (title) => test(title, { skip: true }, (t) => t.end());
"""
HEADS = {
    "ava": """const test = require("ava").default || require("ava");
const check = (title, body) => test(title, (t) => body((holds, text) => t.true(holds, text)));
const skip = (title) => test.skip(title, () => {});
""",
    "jasmine": """
const check = (title, body) => it(title, () => body((ok, text) => expect(ok).withContext(text).toBe(true)));
const skip = (title) => xit(title, () => {});
""",
    "tap": 'const { test } = require("tap");' + TAP,
    "tape": 'const test = require("tape");' + TAP,
}
ONE = 'check("one", (ok) => ok(true, "fine"));'
PRICE = f'check("is wrong", (ok) => ok(false, "got 4, not 3")); {ONE} skip("waits");'
OUTCOMES = {"test/a.js::is wrong": "failed", "test/a.js::one": "passed", "test/a.js::waits": "skipped"}


class Project(HostProject):
    runner = command = ""

    def tests(self, **bodies):
        self.write({f"test/{name}.js": HEADS[self.runner] + body for name, body in bodies.items()})


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    top = tmp_path_factory.mktemp("node")
    path = path_with("node", "nodejs", top / "tools")

    def install(release):
        if not (folder := top / release).exists():
            folder.mkdir()
            (folder / "package.json").write_text("{}")
            subprocess.run(
                ["npm", "install", release], cwd=folder, env=os.environ | {"PATH": path}, check=True
            )
        return folder / "node_modules", f"{folder}/node_modules/.bin:{path}"

    return install


@pytest.fixture(params=RELEASES)
def project(request, tmp_path, installed):
    modules, path = installed(request.param)
    project = Project(tmp_path, {"PATH": path})
    project.runner = request.param.partition("@")[0]
    project.command = COMMANDS.get(request.param) or COMMANDS[project.runner]
    (project.tree / "node_modules").symlink_to(modules)
    project.write({"package.json": "{}"})
    project.tests(a=PRICE)
    return project


def only(*runners):
    chosen = [one for one in RELEASES if one in runners or one.partition("@")[0] in runners]
    return pytest.mark.parametrize("project", chosen, indirect=True)


def test_each_test_is_named_and_the_status_stays(project):
    ran = project.check(project.command)
    assert (ran.report.runners, ran.report.faults, ran.report.tests) == ({project.runner}, [], OUTCOMES)
    assert ran.status == project.plain(project.command).status != 0
    assert "got 4, not 3" in ran.report.failures["test/a.js::is wrong"]
    assert "got 4, not 3" in ran.output


def test_keep_going_runs_every_file_and_succeeds(project):
    project.tests(b=ONE.replace("one", "two"))
    project.write({"spec/support/jasmine.json": '{"env": {"stopOnSpecFailure": true}}'})
    flags = " --fail-fast" * (project.runner == "ava")
    ran = project.check(project.command + flags, keep_going=True)
    assert (ran.status, ran.report.faults) == (0, [])
    assert (ran.report.tests, ran.report.repeats) == (OUTCOMES | {"test/b.js::two": "passed"}, {})


@only("ava", "jasmine", "tap")
def test_a_file_that_does_not_load_is_a_failed_test(project):
    project.tests(a='throw new Error("no config");', b=ONE)
    ran = project.check(project.command, keep_going=True)
    assert (ran.status, ran.report.faults) == (0, [])
    assert ran.report.tests == {"test/a.js": "failed", "test/b.js::one": "passed"}
    assert ran.report.stand_ins == {"test/a.js": "test/a.js"}


def test_a_test_that_exits_is_never_a_clean_pass(project):
    project.tests(a=ONE + 'check("exits", () => process.exit(0));')
    report = project.check(project.command).report
    assert report.faults or report.named("failed")


@only("ava", "jasmine", "tape")
def test_the_tests_beside_a_focused_one_are_skipped(project):
    focused = {"jasmine": 'fit("two", () => {});', "ava": 'test.only("two", (t) => t.pass());'}
    project.tests(a=ONE + focused.get(project.runner, 'test.only("two", (t) => t.end());'))
    ran = project.check(project.command)
    assert ran.report.tests == {"test/a.js::one": "skipped", "test/a.js::two": "passed"}


@only("ava")
def test_a_known_failure_a_failed_hook_and_a_test_that_hangs_do_not_pass(project):
    project.tests(
        a='test.failing("known", (t) => t.fail());',
        b='test.before(() => { throw new Error("no db"); });' + ONE,
        c='test("hangs", () => new Promise(() => setInterval(() => {}, 100)));',
    )
    ran = project.check("ava --timeout 8s", keep_going=True)
    assert (ran.status, ran.report.faults, ran.report.named("passed")) == (0, [], set())
    hook, hung = sorted(ran.report.named("failed"))
    assert (ran.report.stand_ins, hung) == ({hook: "test/b.js"}, "test/c.js::hangs")
    assert "no db" in ran.report.failures[hook]


@pytest.mark.parametrize(
    ("project", "flags"),
    [("jasmine@3", ""), ("jasmine@7", ""), ("jasmine@7", "--parallel=2")],
    indirect=["project"],
)
def test_jasmines_suites_are_named_although_a_helper_clears_the_reporters(project, flags):
    project.write({"helper.js": "" if flags else "jasmine.getEnv().clearReporters();"})
    project.tests(a=f'describe("x", () => {{ describe("y", () => {{ {ONE} }}); {ONE} skip("two"); }});')
    assert project.check(f"{project.command} --helper=helper.js {flags}").report.tests == {
        "test/a.js::x::y::one": "passed",
        "test/a.js::x::one": "passed",
        "test/a.js::x::two": "skipped",
    }


@only("tap", "tape")
@pytest.mark.parametrize("is_direct", [False, True])
def test_a_subtest_fails_alone_and_a_missed_plan_fails(project, is_direct):
    project.tests(
        a="""test("outer", (t) => { t.test("inner", (s) => { s.fail("no"); s.end(); }); t.end(); });
        test("short", (t) => { t.plan(2); t.pass("first"); });"""
    )
    ran = project.check("node test/a.js" if is_direct else project.command)
    assert (ran.status, ran.report.faults) == (1, [])
    assert ran.report.named("passed") == {"test/a.js::outer"}
    assert ran.report.named("failed") >= {"test/a.js::outer::inner", "test/a.js::short"}


@only("tap")
def test_a_file_with_assertions_and_no_subtests_is_one_test(project):
    project.write({"test/a.js": 'require("tap").equal(1, 1);'})
    assert project.check(project.command).report.tests == {"test/a.js": "passed"}


@only("tap")
def test_keep_going_does_not_hide_a_missed_coverage_threshold(project):
    project.write({"lib.js": "exports.f = () => {\n  return 1;\n};\n"})
    project.tests(a='require("../lib.js");' + PRICE)
    ran = project.check("tap", keep_going=True)
    assert (ran.status, ran.report.tests) == (1, OUTCOMES)
