"""The probe for Bun's runner, around an old and a new Bun."""

import os
import subprocess

import pytest

from tests.support.host_checks import HostProject

pytestmark = pytest.mark.long

HEAD = 'import { describe, it, expect } from "bun:test";\n'
PRICE = """describe("shop", () => describe("price", () => {
  it("is wrong", () => expect(4).toBe(3));
  it("adds", () => {});
  it("adds", () => {});
  it.skip("waits", () => {});
}));"""


@pytest.fixture(scope="module", params=["1.2.2", "1"])
def path(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bun")
    install = ["npm", "install", "-g", "--prefix", folder, "--allow-scripts=bun", f"bun@{request.param}"]
    subprocess.run(install, check=True)
    return f"{folder}/bin:{os.environ['PATH']}"


@pytest.fixture
def project(tmp_path, path):
    project = HostProject(tmp_path, {"PATH": path})
    project.write({"web/package.json": '{"scripts": {"test": "bun test"}}'})
    return project


@pytest.mark.parametrize(("keep_going", "status"), [(False, 1), (True, 0)])
def test_each_test_has_its_outcome_and_a_file_that_does_not_load_fails(project, keep_going, status):
    project.write({"web/a.test.ts": HEAD + PRICE, "web/b.test.ts": 'import "./gone";'})

    ran = project.check("cd web && bun run test", keep_going)

    assert (ran.status, ran.report.faults, ran.report.runners) == (status, [], {"bun"})
    assert ran.report.tests == {
        "web/a.test.ts::shop::price::is wrong": "failed",
        "web/a.test.ts::shop::price::adds": "passed",
        "web/a.test.ts::shop::price::adds (2)": "passed",
        "web/a.test.ts::shop::price::waits": "skipped",
        "web/b.test.ts": "failed",
    }


def test_a_test_that_ends_the_runner_is_a_fault(project):
    project.write({"a.test.ts": HEAD + 'it("leaves", () => process.exit(0));'})
    assert project.check("bun test").report.faults == ["Bun started, but did not reach the end of its tests."]


def test_a_project_without_tests_has_a_runner_and_no_fault(project):
    report = project.check("bun test").report
    assert (report.runners, report.tests, report.faults) == ({"bun"}, {}, [])


def test_the_projects_own_report_is_still_written(project):
    project.write({"a.test.ts": HEAD + 'it("one", () => {});'})
    ran = project.check("bun test --reporter junit --reporter-outfile own.xml")
    assert ran.report.tests == {"a.test.ts::one": "passed"}
    assert 'name="one"' in (project.tree / "own.xml").read_text()
