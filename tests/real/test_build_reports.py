"""The probes for Meson and automake, around the real programs."""

import pytest

from tests.support.host_checks import HostProject, path_with

pytestmark = pytest.mark.long

MESON = """\
project('shop')
sh = find_program('sh')
test('right', sh, args: ['-c', 'true'])
test('wrong', sh, args: ['-c', 'echo bad sum; exit 1'])
test('skips', sh, args: ['-c', 'exit 77'])
test('known', sh, args: ['-c', 'false'], should_fail: true)
test('mended', sh, args: ['-c', 'true'], should_fail: true)
"""
AUTOMAKE = {
    "configure.ac": "AC_INIT([shop], [1])\nAM_INIT_AUTOMAKE([foreign])\n"
    "AC_REQUIRE_AUX_FILE([tap-driver.sh])\n"
    "AC_CONFIG_FILES([Makefile a/Makefile b/Makefile])\nAC_OUTPUT\n",
    "Makefile.am": "SUBDIRS = a b\n",
    "a/Makefile.am": "LOG_COMPILER = sh\nTESTS = right wrong skips known\nXFAIL_TESTS = known\n"
    "check-local:\n\ttest ! -e ../broken\n",
    "a/right": "true",
    "a/wrong": "echo bad sum; exit 1",
    "a/skips": "exit 77",
    "a/known": "false",
    "b/Makefile.am": "TEST_LOG_DRIVER = sh $(top_srcdir)/tap-driver.sh\n"
    "TEST_LOG_COMPILER = sh\nTESTS = t.test\n",
    "b/t.test": r"printf '1..4\nok 1 - adds\nnot ok 2 - rounds\nok 3 - adds\nok 4 - far # SKIP no net\n'",
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return ":".join(
        path_with(name, name, tmp_path_factory.mktemp(name) / "env") for name in ("meson", "automake")
    )


@pytest.fixture
def project(tmp_path, path):
    return HostProject(tmp_path, {"PATH": path})


@pytest.mark.parametrize(
    "command", ["meson test -C build", "cd build; meson test --logbase other", "ninja -C build test"]
)
def test_each_test_of_meson_has_its_outcome(project, command):
    project.write({"meson.build": MESON})
    script = f"meson setup build; {command}; exit 7"
    for keep_going in (False, True):
        ran = project.check(script, keep_going=keep_going)
        assert (ran.status == 7, ran.report.runners, ran.report.faults) == (keep_going, {"meson"}, [])
        assert {name.rpartition(":")[2]: outcome for name, outcome in ran.report.tests.items()} == {
            "right": "passed",
            "wrong": "failed",
            "skips": "skipped",
            "known": "passed",
            "mended": "failed",
        }
        assert any("bad sum" in output for output in ran.report.failures.values())


def test_keep_going_overrides_mesons_stop_but_not_a_build_that_fails(project):
    project.write({"meson.build": MESON})
    ran = project.check("meson setup build; meson test -C build -j 1 --maxfail 1", keep_going=True)
    assert (ran.status, len(ran.report.tests)) == (0, 5)
    project.write(
        {"meson.build": MESON + "custom_target(output: 'a', command: 'false', build_by_default: true)"}
    )
    ran = project.check("ninja -C build test", keep_going=True)
    assert ran.status and not ran.report.tests


def test_each_test_of_automake_has_its_outcome_and_no_old_one_counts(project):
    project.write(AUTOMAKE)
    ran = project.check("autoreconf -i; ./configure; make check; exit 7", keep_going=True)
    in_a = {"a/right": "passed", "a/wrong": "failed", "a/skips": "skipped", "a/known": "passed"}
    in_b = {"b/t::adds": "passed", "b/t::rounds": "failed", "b/t::adds #2": "passed", "b/t::far": "skipped"}
    assert (ran.status, ran.report.runners, ran.report.faults) == (7, {"automake"}, [])
    assert ran.report.tests == in_a | in_b and "bad sum" in ran.report.failures["a/wrong"]

    ran = project.check("make check")
    assert (ran.status, ran.report.tests) == (2, in_a)

    assert project.check("make -C b check").report.tests == in_b

    project.write({"broken": ""})
    assert project.check("make check", keep_going=True).status == 2
