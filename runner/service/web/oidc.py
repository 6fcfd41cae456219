"""Sign-in by OpenID Connect: the code flow with PKCE. Each call to the provider blocks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.requests_client import OAuth2Session
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from runner.base.errors import ForbiddenError, TargetError
from runner.base.text import one_line
from runner.config.secret_source import read_token
from runner.config.service import Oidc
from runner.net.adapter import Adapter, cause_of
from runner.net.outbound import Outbound

_ALGORITHMS = [*(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA"]
_CLOCK_LEEWAY = 120
_SECONDS = 5
"""To connect, and between bytes. A person waits in front of a blank page."""

Attempt = Mapping[str, str]
"""One sign-in's `state`, `nonce`, `verifier` and `callback`."""


def provider_page(oidc: Oidc, outbound: Outbound, attempt: Attempt) -> str:
    with _client(oidc, outbound, attempt) as (client, provider):
        url, _ = client.create_authorization_url(
            provider["authorization_endpoint"], attempt["state"], attempt["verifier"], nonce=attempt["nonce"]
        )
        return url


def claims_of(oidc: Oidc, outbound: Outbound, attempt: Attempt, code: str) -> Mapping[str, Any]:
    with _client(oidc, outbound, attempt) as (client, provider):
        token = client.fetch_token(provider["token_endpoint"], code=code, code_verifier=attempt["verifier"])
        keys = KeySet.import_key_set(client.request("GET", provider["jwks_uri"], withhold_token=True).json())
        signed = jwt.decode(token["id_token"], keys, _ALGORITHMS)
        CodeIDToken(
            signed.claims,
            signed.header,
            {"iss": {"value": provider["issuer"]}, "aud": {"value": oidc.client_id}},
            {"nonce": attempt["nonce"], "client_id": oidc.client_id, "access_token": token["access_token"]},
        ).validate(leeway=_CLOCK_LEEWAY)
        claims = signed.claims
        wanted = {oidc.name_claim, *([oidc.groups_claim] if oidc.groups else ())}
        if wanted - claims.keys() and "userinfo_endpoint" in provider:
            more = client.get(provider["userinfo_endpoint"]).json()
            claims = more | claims if more["sub"] == claims["sub"] else claims
    return claims


def admitted(oidc: Oidc, claims: Mapping[str, Any]) -> tuple[str, list[str]]:
    """The person's name, and those of their groups that the settings name. Raises where they have no role."""
    name, sent = _name_in(oidc, claims), claims.get(oidc.groups_claim) or []
    sent = [group for group in (sent if isinstance(sent, list) else [sent]) if isinstance(group, str)]
    # Keycloak sends a group's path.
    groups = [group for group in oidc.groups if group in sent or f"/{group}" in sent]
    if oidc.roles_of(name, groups):
        return name, groups
    if oidc.groups_claim in (claims.get("_claim_names") or ()) or claims.get("hasgroups"):
        raise ForbiddenError(
            f"{name} is in more groups than the provider sends, so no role was found. Ask an admin to have "
            "it send only the groups that are assigned to this application, or to list you under `users`."
        )
    came = f"the groups {one_line(', '.join(sent), 1000)}" if sent else f"no `{oidc.groups_claim}`"
    raise ForbiddenError(
        f"{name} has no role here, and the provider sent {came}. "
        "Ask an admin to add a role under [service.oidc]."
    )


def _name_in(oidc: Oidc, claims: Mapping[str, Any]) -> str:
    claim, is_verified = oidc.name_claim, claims.get("email_verified")
    # Google has no user names. Where the settings choose no claim, an address that it has verified will do.
    if claim not in claims and "name_claim" not in oidc.model_fields_set and is_verified in (True, "true"):
        claim = "email"
    name = claims.get(claim)
    if not (isinstance(name, str) and 0 < len(name) <= 200 and name.isprintable()):
        raise ForbiddenError(f"The provider gave no {oidc.name_claim}. Check `scopes` and `name_claim`.")
    if claim == "email" and is_verified in (False, "false"):
        raise ForbiddenError(f"The provider has not verified {name}. Verify it there first.")
    return name


@contextmanager
def _client(oidc: Oidc, outbound: Outbound, attempt: Attempt) -> Iterator[tuple[OAuth2Session, Any]]:
    client = OAuth2Session(
        oidc.client_id,
        read_token(oidc.client_secret_env, None, "the sign-in"),
        scope=" ".join(dict.fromkeys(("openid", *oidc.scopes))),
        redirect_uri=attempt["callback"],
        code_challenge_method="S256",
    )
    issuer = oidc.issuer.rstrip("/")
    try:
        with Adapter(outbound, (_SECONDS, _SECONDS)).serving(client):
            found = client.request("GET", f"{issuer}/.well-known/openid-configuration", withhold_token=True)
            found.raise_for_status()
            provider = found.json()
            if (own := provider["issuer"]).rstrip("/") != issuer:
                raise TargetError(f"The provider calls itself {one_line(own)}. Set that as the `issuer`.")
            yield client, provider
    except (AuthlibBaseError, JoseError) as error:
        raise ForbiddenError(f"The sign-in is not valid: {one_line(str(error))}. Try again.") from None
    except (requests.RequestException, ValueError, LookupError, TypeError, AttributeError) as error:
        raise TargetError(
            f"The sign-in at {issuer} does not work: {_fault(error)}. "
            "Try again, sign in with a token, or ask an admin to check the `issuer`."
        ) from None


def _fault(error: Exception) -> str:
    if isinstance(error, requests.JSONDecodeError) or not isinstance(error, requests.RequestException):
        return "its answer is not that of an OpenID provider"
    if isinstance(error, requests.Timeout):
        return f"it did not answer within {_SECONDS} seconds"
    return cause_of(error)
