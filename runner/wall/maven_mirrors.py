"""Sends Maven to the proxy, and Maven and Gradle to the mirrors that a variable names. Both need files."""

import re
from collections.abc import Sequence
from html import escape
from pathlib import Path
from urllib.parse import urlsplit

from runner.base.errors import UsageError
from runner.config.reserved import PROXY_PORT, WAYS_OUT
from runner.policy.tables import EgressRule
from runner.wall.client_setup import ClientSetup
from runner.wall.spec import FILES_DIR

MIRRORS = "MAVEN_MIRRORS"
"""Its words are `PATTERN=URL`, where the pattern is a `mirrorOf` of Maven's settings."""
MAVEN_RC = "/etc/mavenrc"

_PROXIES = "".join(
    f"<proxy><id>covey-{scheme}</id><protocol>{scheme}</protocol><host>127.0.0.1</host><port>{PROXY_PORT}</port>"
    f"<nonProxyHosts>{WAYS_OUT['no_proxy'].replace(',', '|')}</nonProxyHosts></proxy>\n"
    for scheme in ("https", "http")
)
_REDIRECT_CENTRAL = """\
def redirect = { repositories ->
    repositories.withType(MavenArtifactRepository).configureEach {
        if ("$it.url/".startsWith(ArtifactRepositoryContainer.MAVEN_CENTRAL_URL)) {
            it.url = mirror
            if (it.hasProperty('allowInsecureProtocol')) it.allowInsecureProtocol = true
        }
    }
}
// Gradle has had the first since 6.0, and the central list of repositories since 6.8.
if (gradle.respondsTo('beforeSettings')) beforeSettings {
    redirect(it.buildscript.repositories)
    redirect(it.pluginManagement.repositories)
    if (it.hasProperty('dependencyResolutionManagement')) {
        redirect(it.dependencyResolutionManagement.repositories)
    }
}
allprojects {
    redirect(it.buildscript.repositories)
    redirect(it.repositories)
}
"""


def add_maven(setup: ClientSetup, rules: Sequence[EgressRule]) -> None:
    stated = [_parsed(word) for word in setup.env.get(MIRRORS, "").split()]
    # A wildcard would replace the repositories that a pom names, so it stands for Maven Central alone.
    named = [(name, url) for of, url in stated for name in of.split(",") if re.fullmatch(r"[\w.-]+", name)]
    others = [mirror for mirror in named if mirror[0] != "central"]
    central = _mirror_of_central(stated)
    hosts = [rule.host for rule in rules if central and rule.host != urlsplit(central).hostname]
    pattern = "|".join(host.replace(".", "[.]").replace("*", "[^/]*") for host in hosts)
    script = Path(__file__).with_name("mavenrc.sh").read_text()
    setup.files |= {
        MAVEN_RC: f"covey_files={FILES_DIR} covey_hosts='{pattern}'\n{script}".encode(),
        f"{FILES_DIR}/maven-settings.xml": _settings([("central", central), *others] if central else others),
        f"{FILES_DIR}/maven-settings-own-central.xml": _settings(others),
    }
    if central:
        setup.link(".gradle/init.d/covey-central.gradle", f"def mirror = '{central}'\n{_REDIRECT_CENTRAL}")
        setup.env.setdefault("MVNW_REPOURL", central.rstrip("/"))


def _settings(mirrors: Sequence[tuple[str, str]]) -> bytes:
    entries = "".join(
        f"<mirror><id>mirror-{number}</id><mirrorOf>{of}</mirrorOf><url>{escape(url)}</url></mirror>\n"
        for number, (of, url) in enumerate(mirrors, 1)
    )
    return f"<settings><proxies>\n{_PROXIES}</proxies><mirrors>\n{entries}</mirrors></settings>\n".encode()


def _parsed(word: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"([^=]+)=(https?://[^'\\]+)", word)):
        raise UsageError(
            f"{MIRRORS} has an entry that is not PATTERN=URL. Write each as `central=https://HOST/PATH`."
        )
    return found[1], found[2]


def _mirror_of_central(mirrors: Sequence[tuple[str, str]]) -> str | None:
    """As Maven chooses: the mirror of that repository alone, else the first whose pattern covers it."""
    for of, url in sorted(mirrors, key=lambda mirror: mirror[0] != "central"):
        patterns = set(of.split(","))
        if patterns & {"central", "*", "external:*"} and "!central" not in patterns:
            return url
    return None
