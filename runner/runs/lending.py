"""The credentials that a run's rules name, looked up in the settings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from runner.base.errors import UsageError
from runner.config.credentials import HostCredential
from runner.config.fields import suggestion
from runner.config.settings import Settings
from runner.net.outbound import Outbound
from runner.policy.egress import covers
from runner.policy.tables import EgressRule

if TYPE_CHECKING:
    from runner.wall.egress.lending import Lender


def lent_credentials(settings: Settings, rules: Sequence[EgressRule]) -> dict[str, HostCredential]:
    """Raises UsageError for one that a rule cannot use."""
    found = {}
    for rule in rules:
        if (name := rule.credential) is None:
            continue
        if not (credential := settings.credentials.get(name)):
            advice = suggestion(name, settings.credentials)
            raise UsageError(f"{rule.origin}: The settings have no [credentials.{name}]. {advice}")
        if not any(covers(rule.host, host) for host in credential.hosts):
            raise UsageError(
                f"{rule.origin}: Credential {name} goes only to {', '.join(credential.hosts)}, and not to "
                f"{rule.host}. Correct the rule, or the credential's `hosts` in the settings."
            )
        credential.token()
        found[name] = credential
    return found


def lender_for(settings: Settings, rules: Sequence[EgressRule]) -> "Lender":
    """It makes keys and reads files, so it blocks."""
    from runner.wall.egress.lending import Lender

    return Lender(lent_credentials(settings, rules), Outbound.of(settings))
