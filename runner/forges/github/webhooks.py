"""What a webhook points at, and whether it is signed."""

import hmac
from collections.abc import Mapping
from typing import Any

from runner.forges.github.pipelines import is_own_status
from runner.forges.interface import Delivery


class Webhooks:
    @staticmethod
    def is_signed(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
        return is_hmac(headers.get("X-Hub-Signature-256", "").removeprefix("sha256="), body, secret)

    @staticmethod
    def delivery(headers: Mapping[str, str], payload: Any) -> Delivery | None:
        match payload:
            case {"pull_request": {"number": int(number)} as request, "sender": {"login": str(sender)}}:
                # A merge moves the target, and not every webhook is sent pushes.
                match payload.get("action"), request:
                    case "closed", {"merged": True, "base": {"ref": str(target)}}:
                        return Delivery(sender=sender, item=("request", number), branch=target)
                return Delivery(sender=sender, item=("request", number))
            case {"issue": {"number": int(number)} as issue, "sender": {"login": str(sender)}}:
                return Delivery(
                    sender=sender, item=("request" if issue.get("pull_request") else "issue", number)
                )
            case {"ref": str(ref), "after": str()}:
                return Delivery.of_push(ref)
            case {"context": str(name)} if is_own_status(name):
                return None
            case {"state": str(state)} if state != "pending":
                return Delivery.of_check(payload.get("sha"))
            case {"run": {"status": str()} as run}:  # Forgejo tells only of runs that have ended.
                return Delivery.of_check(run.get("commit_sha"))
            case {"workflow_run": run} | {"check_suite": run} | {"check_run": run} if isinstance(run, dict):
                return Delivery.of_check(run.get("head_sha")) if run.get("conclusion") else None
        return None


def is_hmac(offered: str, body: bytes, secret: str) -> bool:
    return offered.isascii() and hmac.compare_digest(
        offered, hmac.digest(secret.encode(), body, "sha256").hex()
    )
