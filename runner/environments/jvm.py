"""Detects how a Maven or Gradle project is built and tested."""

import re

from runner.environments import jdk
from runner.environments.baseline import BaselineFiles
from runner.environments.guess import Guess, Part
from runner.environments.pinned_tools import SCRIPTS
from runner.environments.versions import stated_version

_GRADLE_FILES = ("build.gradle.kts", "build.gradle", "settings.gradle.kts", "settings.gradle")
_FAILSAFE_CLASSES = [
    f"{name}.{kind}" for name in ("*IT", "*ITCase", "IT[A-Z][a-z]*") for kind in ("java", "kt")
]
_GRADLE_SUITES = "JvmTestSuite|(integration|functional)Test"
_RELEASE = r"\d+\.\d+(?:\.\d+)?(?:-(?:rc|alpha|beta|milestone)-\d+)?"
_WITHOUT_TESTS = f"bash {SCRIPTS}/without-tests.sh"
_NARROWED = "The build's wider goal ran no test here, so its integration tests are left out."
_SBT = (
    'build.sbt: sbt is not detected. Declare `tools = ["openjdk=21", "sbt"]`, `check = "sbt test"` and '
    '`reports = ["**/target/test-reports/*.xml"]` in .covey/environment.toml.'
)


def guess_jvm(part: Part) -> list[Guess]:
    files = part.files
    maven = _maven(part) if "pom.xml" in files else []
    gradle = _gradle(part, file) if (file := files.first(*_GRADLE_FILES)) else []
    if not (maven or gradle) and "build.sbt" in files:
        return [Guess("build.sbt", notes=(_SBT,), minor=True, members=("*",))]
    ci = " ".join(part.lines)
    return [*gradle, *maven] if "gradle" in ci and "mvn" not in ci else [*maven, *gradle]


def _maven(part: Part) -> list[Guess]:
    files = part.files
    version = _wrapped(files, ".mvn/wrapper/maven-wrapper.properties", "maven") or _stated(part, "maven")
    # The wider goal also signs, packages and lints, so it is used only where it adds tests.
    # A parent that is not in the repository may be what binds failsafe.
    is_wider = files.mention("failsafe|integration-test", "pom.xml") or files.anywhere(*_FAILSAFE_CLASSES)
    goal = "verify" if is_wider else "test"
    choices = jdk.maven_bounds(files, version).choices(stated_version(part, "openjdk"))
    tries = [(java, _as_in_ci(part, goal), goal) for java in choices] + [(choices[0], "test", "test")]
    clean = "" if files.ignores("target") else " clean"
    return [
        Guess(
            "pom.xml",
            (jdk.package(java), f"maven@{version}" if version else "maven"),
            f"{_WITHOUT_TESTS} mvn -B {prepared}{clean}",
            (f"mvn -B {checked}",),
            members=("*",),
            notes=(_NARROWED,) * (checked != goal),
        )
        for java, prepared, checked in dict.fromkeys(tries)
    ]


def _as_in_ci(part: Part, goal: str) -> str:
    """The goal and the profiles for the setup, so that it fetches what CI's command needs too."""
    ci = " ".join(line for line in part.lines if "mvn" in line)
    if re.search(r"\s(verify|install)\b", ci):
        goal = "verify"
    elif goal == "test" and re.search(r"\spackage\b", ci):
        goal = "package"
    return " ".join([goal, *dict.fromkeys(re.findall(r"(?<!\S)-P ?[\w,.-]+(?!\S)", ci))])


def _gradle(part: Part, file: str) -> list[Guess]:
    files = part.files
    version = _wrapped(files, "gradle/wrapper/gradle-wrapper.properties", "gradle") or _stated(part, "gradle")
    # Some repositories ignore the wrapper's jar, without which it cannot start.
    has_wrapper = "gradlew" in files and "gradle/wrapper/gradle-wrapper.jar" in files
    gradle = f"{'sh gradlew' if has_wrapper else 'gradle'} --no-daemon"
    bounds, toolchains = jdk.gradle_bounds(files, version)
    daemon = re.search(r"(?m)^toolchainVersion\W+(\d+)", files.text("gradle/gradle-daemon-jvm.properties"))
    stated = daemon[1] if daemon else stated_version(part, "openjdk") or " ".join(map(str, toolchains))
    goal = "check" if files.mention(_GRADLE_SUITES, "*.gradle", "*.gradle.kts") else "test"
    ci_builds = any(re.search(r"gradlew?\b.*\s(build|check)\b", line) for line in part.lines)
    choices = bounds.choices(stated)
    tries = [(java, "check" if ci_builds else goal, goal) for java in choices] + [
        (choices[0], "test", "test")
    ]
    return [
        Guess(
            file,
            (
                jdk.package(java),
                # Gradle 9 removed much that older builds use.
                f"gradle@{version}" if version else "gradle=8" if java <= 23 else "gradle",
                *jdk.further(toolchains, java),
            ),
            f"{_WITHOUT_TESTS} {gradle} {prepared}",
            (f"{gradle} {checked}",),
            members=("*",),
            notes=(_NARROWED,) * (checked != goal),
        )
        for java, prepared, checked in dict.fromkeys(tries)
    ]


def _wrapped(files: BaselineFiles, properties: str, name: str) -> str:
    """Only the version is taken from the wrapper's address."""
    text = files.read(properties).decode("latin-1")
    found = re.search(
        rf"(?m)^\W*distributionUrl\b.*{name}-({_RELEASE})-(?:bin|all)\.", re.sub("#.*", "", text)
    )
    return found[1] if found else ""


def _stated(part: Part, name: str) -> str:
    found = re.search(_RELEASE, stated_version(part, name))
    return found[0] if found else ""
