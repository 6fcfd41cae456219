"""Whether a webhook is signed. Its payloads have GitHub's shape."""

from collections.abc import Mapping

from runner.forges.github import webhooks
from runner.forges.github.webhooks import is_hmac


class Webhooks(webhooks.Webhooks):
    @staticmethod
    def is_signed(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
        return is_hmac(
            headers.get("X-Gitea-Signature") or headers.get("X-Forgejo-Signature", ""), body, secret
        )
