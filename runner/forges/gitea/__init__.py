"""Gitea's and Forgejo's API, as far as it differs from GitHub's."""

from runner.forges.gitea.access import Access
from runner.forges.gitea.attachments import Attachments
from runner.forges.gitea.comments import Comments
from runner.forges.gitea.issues import Issues
from runner.forges.gitea.pipelines import Pipelines
from runner.forges.gitea.pulse import Pulses
from runner.forges.gitea.requests import Requests
from runner.forges.gitea.reviews import Reviews
from runner.forges.gitea.webhooks import Webhooks


class Gitea(Access, Attachments, Comments, Issues, Pipelines, Requests, Reviews, Pulses, Webhooks):
    """Implements `Forge`."""
