"""Detects how a Maven or Gradle project is built and tested."""

from runner.environments.guess import Guess, Part
from runner.environments.versions import tool

_FAILSAFE_CLASSES = [
    f"{name}.{kind}" for name in ("*IT", "*ITCase", "IT[A-Z][a-z]*") for kind in ("java", "kt")
]
_GRADLE_SUITES = "JvmTestSuite|(integration|functional)Test"


def guess_jvm(part: Part) -> list[Guess]:
    files = part.files
    file = files.first(
        "pom.xml", "build.gradle.kts", "build.gradle", "settings.gradle.kts", "settings.gradle"
    )
    if not file:
        return []
    java = tool(part, "openjdk", "openjdk=21")
    # The wider goals also sign, package and lint, so they are used only where they add tests.
    if file == "pom.xml":
        # A parent that is not in the repository may be what binds failsafe.
        is_wider = files.mention("failsafe|integration-test", "pom.xml") or files.anywhere(*_FAILSAFE_CLASSES)
        check = f"mvn -B {'verify' if is_wider else 'test'}"
        return [Guess(file, (java, "maven"), "mvn -B dependency:go-offline", (check,), members=("*",))]
    tools, gradle = ((java,), "sh gradlew") if "gradlew" in files else ((java, "gradle"), "gradle")
    goal = "check" if files.mention(_GRADLE_SUITES, "*.gradle", "*.gradle.kts") else "test"
    return [
        Guess(
            file,
            tools,
            f"{gradle} --no-daemon testClasses",
            (f"{gradle} --no-daemon {goal}",),
            members=("*",),
        )
    ]
