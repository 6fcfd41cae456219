"""The cause of a failure is read from its output, and comes with a step that helps."""

import pytest

from runner.environments.causes import diagnose

NOTICE = "\n[notice] A new release of pip is available\n[notice] To update, run: pip install --upgrade pip"


@pytest.mark.parametrize(
    ("line", "kind", "name", "tools"),
    [
        ("sh: 1: bun: not found", "program", "bun", ("bun",)),
        ("bash: line 3: msgfmt: command not found", "program", "msgfmt", ("gettext",)),
        ("make: go: No such file or directory", "program", "go", ("go",)),
        ("/usr/bin/env: ‘ruby’: No such file or directory", "program", "ruby", ("ruby",)),
        ("      Error: pg_config executable not found.", "program", "pg_config", ("libpq",)),
        ("bash: line 1: our-own-tool: command not found", "program", "our-own-tool", ()),
        ("a.c:1:10: fatal error: yaml.h: No such file or directory", "header", "yaml.h", ("yaml",)),
        (
            "a.c:1:9: fatal error: ncursesw/curses.h: No such file",
            "header",
            "ncursesw/curses.h",
            ("ncurses",),
        ),
        ("a.c:1:9: fatal error: curl/easy.h: No such file", "header", "curl/easy.h", ("libcurl",)),
        ("a.c:1:9: fatal error: ours/yaml.h: No such file", "header", "ours/yaml.h", ()),
        (
            "[ERROR] Could not find artifact org.shop:core:jar:1.0 in central",
            "artifact",
            "org.shop:core:jar:1.0",
            (),
        ),
        ("/usr/bin/ld: cannot find -lsodium: No such file", "library", "sodium", ("libsodium",)),
        ("ImportError: libGL.so.1: cannot open shared object file", "library", "libGL", ("libgl",)),
        ("E   ModuleNotFoundError: No module named 'httpx'", "python_module", "httpx", ()),
        ("/usr/bin/python3: No module named pytest", "python_module", "pytest", ()),
        ("Error: Cannot find module '@shop/core/dist'", "node_module", "@shop/core", ()),
        ("\x1b[31mKeyError: 'DATABASE_URL'\x1b[0m", "variable", "DATABASE_URL", ()),
        ("Error: connect ECONNREFUSED 127.0.0.1:27017", "service", "27017", ()),
        ('server at "127.0.0.1", port 5432 failed: Connection refused', "service", "5432", ()),
        ("socket.gaierror: [Errno -3] Temporary failure in name resolution", "dns", "", ()),
        ("IllegalStateException: Could not find a valid Docker environment.", "docker", "", ()),
        ("panic: rootless Docker not found [recovered]", "docker", "", ()),
        ("dial unix /var/run/docker.sock: connect: no such file or directory", "docker", "", ()),
        ('exec: "docker": executable file not found in $PATH', "docker", "", ()),
        (
            "Error: Executable doesn't exist at /home/.cache/ms-playwright/chromium-1/chrome",
            "browser",
            "",
            (),
        ),
        ("Error: Could not find Chrome (ver. 131.0).", "browser", "", ()),
        ("listen tcp6 [::1]:0: bind: cannot assign requested address", "ipv6", "", ()),
        ("Error: listen EADDRNOTAVAIL: address not available ::1:8080", "ipv6", "", ()),
        ("OSError: [Errno 97] Address family not supported by protocol", "ipv6", "", ()),
        ("Error: connect ECONNREFUSED ::1:5432", "service", "5432", ()),
        ("libtest.sh: cannot open /dev/tty: No such device or address", "terminal", "", ()),
        (
            "go: a.test/b@v1: reading https://m.test/a.test/b/@v/v1.zip: 404 Not Found",
            "artifact",
            "a.test/b",
            (),
        ),
        ("curl: (56) CONNECT tunnel failed, response 403", "host", "", ()),
        ("bash: fork: retry: Resource temporarily unavailable", "pids", "", ()),
        ("FATAL ERROR: Allocation failed - JavaScript heap out of memory", "memory", "", ()),
        ("OSError: [Errno 28] No space left on device", "disk", "", ()),
        (" PASS  Waiting for file changes...", "watch", "", ()),
        ("ERROR: Package 'a' requires a different Python: 3.11.2 not in '>=3.12'", "python_version", "", ()),
    ],
)
def test_a_known_cause_is_found_wherever_it_stands_and_has_a_next_step(line, kind, name, tools):
    cause = diagnose(f"Collecting a\n{line}\nerror: the build did not succeed{NOTICE}")

    assert (cause.kind, cause.name, cause.tools) == (kind, name, tools)
    assert "`" in cause.advice and all(word in cause.advice for word in (name, *tools))


@pytest.mark.parametrize(
    ("before", "cause", "after"),
    [
        ("Collecting a", "ERROR: Invalid requirement: './gone'", NOTICE),
        ("  × No solution found when resolving:", "╰─▶ Because a was not found", "\n  hint: Try --frozen"),
        ("Traceback", "ValueError: bad version", "\nYou can verify this by running pip wheel"),
        ("npm error code ETARGET", "npm error notarget No matching version", "\nnpm error A complete log"),
        ("cc -c a.c", "a.c:3:1: error: expected ';'", "\nmake: *** [Makefile:2: a.o] Error 1"),
        ("starting", "it went wrong", "\n    at main (a.js:1)\n\nNode.js v26.10.0"),
    ],
)
def test_any_other_cause_is_the_error_and_not_the_hint_after_it(before, cause, after):
    found = diagnose(f"{before}\n{cause}{after}")

    assert (found.kind, found.line, found.advice) == ("error", cause, "")


@pytest.mark.parametrize(
    "line",
    [
        "FAILED test_a.py::test_user - assert 404 == 200: user not found",
        "WARNING: gpg: command not found",
        "Error: Cannot find module './helper'",
        "E   KeyError: 'name'",
    ],
)
def test_an_ordinary_failure_gets_no_advice_about_the_environment(line):
    assert diagnose(f"{line}\n1 failed").advice == ""


def test_no_output_has_no_cause():
    assert diagnose(" \n") is None
