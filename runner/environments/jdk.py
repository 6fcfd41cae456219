"""Chooses a JDK that the project asks for and that its build tool can run on."""

import re
from dataclasses import dataclass

from runner.environments.baseline import BaselineFiles

_LONG_TERM = (8, 11, 17, 21, 25)
_USUAL = 21
_MOST_BUILD_FILES = 60
_MOST_TOOLCHAINS = 4
# The newest long-term JDK that still compiles for an old level.
_LAST_FOR_LEVEL = {5: 8, 6: 11, 7: 17}
# From Gradle's table of compatibility: the first release that runs on each JDK.
_GRADLE_FOR_JDK = {11: (5, 0), 17: (7, 3), 21: (8, 5), 22: (8, 8), 23: (8, 10), 24: (8, 14), 25: (9, 1)}
_NUMBER = r"(?:1[._])?(\d{1,2})\b"
_TOOLCHAIN = r"(?:JavaLanguageVersion\.of|jvmToolchain)\s*\(\s*"
_POM_LEVEL = r"(?:maven\.compiler\.)?(?:release|source|target|testRelease)|java\.version|jvmTarget"


@dataclass(frozen=True)
class Bounds:
    least: int = 8
    most: int = 99
    level: int | None = None
    """The version that the sources are written for."""

    def choices(self, stated: str) -> list[int]:
        """Best first. A build often needs a newer JDK than its sources do, and an old build an older one."""
        if (wanted := major(stated)) and self.least <= wanted <= self.most:
            return [wanted]
        fitting = [one for one in _LONG_TERM if self.least <= one <= self.most] or [self.least]
        usual = min(fitting, key=lambda one: abs(one - _USUAL))
        return list(dict.fromkeys([fitting[0], usual] if self.level else [usual, fitting[0]]))


def package(version: int) -> str:
    return f"openjdk={version}" if version in _LONG_TERM else f"openjdk@{version}"


def further(toolchains: list[int], running: int) -> list[str]:
    others = ",".join(str(one) for one in toolchains if one != running)
    return [f"jdk@{others}"] if others else []


def major(text: str) -> int | None:
    """Of a name such as `1.8`, `temurin-17.0.9+9` or `openjdk64-11.0.2`."""
    found = re.search(rf"(?<![\w.]){_NUMBER}", re.sub(r"(?<=\d)u\d+", "", text))
    return int(found[1]) if found else None


def maven_bounds(files: BaselineFiles, maven: str) -> Bounds:
    """The poms are searched as text, since a level may stand in a property, a plugin or a profile."""
    text = re.sub(r"(?s)<!--.*?(-->|\Z)", "", _texts(files, "pom.xml"))
    # A profile that a JDK switches on asks for nothing.
    text = re.sub(r"(?s)<profiles>.*?(</profiles>|\Z)", "", text)
    properties = dict(reversed(re.findall(r"<([\w.-]+)>\s*([\d.]+)\s*</", text)))
    text = re.sub(r"\$\{([\w.-]+)\}", lambda used: properties.get(used[1], ""), text)
    levels = [int(one) for one in re.findall(rf"<(?:{_POM_LEVEL})>\s*{_NUMBER}\s*<", text) if int(one) > 4]
    least = [8, *levels]
    least += map(int, re.findall(rf"<requireJavaVersion>\s*<version>\s*[\[(]?{_NUMBER}", text))
    if re.search(r"<(maven\.compiler\.)?release>\s*\d", text) or files.anywhere("module-info.java"):
        least.append(11)
    if maven.startswith("4") or re.search(r"spring-boot-\w[\w-]*</artifactId>\s*<version>[3-9]", text):
        least.append(17)
    most = _LAST_FOR_LEVEL.get(min(levels, default=8), 99)
    return Bounds(max(least), max(most, *least), max(levels, default=None))


def gradle_bounds(files: BaselineFiles, gradle: str) -> tuple[Bounds, list[int]]:
    """Also the toolchains, which may be other JDKs than the one that runs Gradle. The first compiles."""
    text = re.sub(r"(?m)^\s*//.*", "", _texts(files, "*.gradle", "*.gradle.kts"))
    # A version may stand in a property or in the catalog, as in `jvmToolchain(libs.versions.jdk.get())`.
    named = (files.read(one).decode("latin-1") for one in ("gradle.properties", "gradle/libs.versions.toml"))
    if found := re.search(rf"(?im)^(?:java|jdk|jvm)[\w.-]{{0,20}} *= *\"?{_NUMBER}\"?\s*$", "\n".join(named)):
        text = re.sub(
            rf"({_TOOLCHAIN})[^()\n]*(?i:java|jdk|jvm)(?!LanguageVersion)", rf"\g<1>{found[1]} ", text
        )
    chains = re.findall(rf"""{_TOOLCHAIN}["']?{_NUMBER}""", text)
    compatible = r"(?:(?:source|target)Compatibility|options\.release)(?:\.set)?[\s=(\"']*"
    levels = [*map(int, re.findall(rf"{compatible}(?:JavaVersion\.VERSION_)?{_NUMBER}", text))]
    release = tuple(map(int, re.findall(r"\d+", gradle)[:2]))
    most = max((jdk for jdk, first in _GRADLE_FOR_JDK.items() if release >= first), default=8)
    most = most if () < release <= (9, 3) else 99
    least = [17 if release >= (9,) else 8]
    if re.search(r"""org\.springframework\.boot["')\s]+version[\s("']+[3-9]|com\.android\.""", text):
        least.append(17)
    toolchains = list(dict.fromkeys(map(int, chains)))[:_MOST_TOOLCHAINS]
    if not toolchains:
        least += levels
        most = min(most, _LAST_FOR_LEVEL.get(min(levels, default=8), 99))
    level = toolchains[0] if toolchains else max(levels, default=None)
    return Bounds(max(least), max(most, *least), level), toolchains


def _texts(files: BaselineFiles, *patterns: str) -> str:
    """Of the build's own files, the topmost first. A pom may be in any encoding."""
    paths = (path for path in files.anywhere(*patterns) if not re.search(r"(^|/)src/(test|it)/", path))
    topmost = sorted(paths, key=lambda path: path.count("/"))[:_MOST_BUILD_FILES]
    return "\n".join(files.read(path).decode("latin-1") for path in topmost)
