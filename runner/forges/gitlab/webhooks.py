"""What a webhook points at, and whether it is signed."""

import hmac
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook, WebhookVerificationError

from runner.forges.interface import Delivery

_ENDED = ("success", "failed", "canceled", "skipped", "manual")


class Webhooks:
    @staticmethod
    def is_signed(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
        """By the Standard Webhooks scheme since 19.0, or else with the secret itself."""
        with suppress(WebhookVerificationError, EmptyWebhookSecretError, ValueError):
            Webhook(secret).verify(body, dict(headers), json_parse=False)
            return True
        offered = headers.get("X-Gitlab-Token", "")
        return offered.isascii() and hmac.compare_digest(offered, secret)

    @staticmethod
    def delivery(headers: Mapping[str, str], payload: Any) -> Delivery | None:
        match payload:
            case {"object_kind": "pipeline", "object_attributes": {"status": str(status)} as pipeline}:
                # The pipeline of a merged result has a commit of its own, and names its request.
                match payload.get("merge_request"):
                    case {"source_branch": str(branch)} if status in _ENDED:
                        return Delivery(branch=branch)
                return Delivery.of_check(pipeline.get("sha")) if status in _ENDED else None
            case {"object_kind": "push", "ref": str(ref)}:
                return Delivery.of_push(ref)
            case {
                "object_kind": "merge_request",
                "user": {"username": str(sender)},
                "object_attributes": {"iid": int(number), "action": "merge", "target_branch": str(target)},
            }:
                return Delivery(sender=sender, item=("request", number), branch=target)
            case {
                "object_kind": "note",
                "user": {"username": str(sender)},
                "merge_request": {"iid": int(number)},
            } | {
                "object_kind": "merge_request",
                "user": {"username": str(sender)},
                "object_attributes": {"iid": int(number)},
            }:
                return Delivery(sender=sender, item=("request", number))
            case {"object_kind": "note", "user": {"username": str(sender)}, "issue": {"iid": int(number)}} | {
                "object_kind": "issue" | "work_item",
                "user": {"username": str(sender)},
                "object_attributes": {"iid": int(number)},
            }:
                return Delivery(sender=sender, item=("issue", number))
        return None
