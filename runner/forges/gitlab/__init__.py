"""GitLab's REST API, version 4."""

from runner.forges.gitlab.access import Access
from runner.forges.gitlab.attachments import Attachments
from runner.forges.gitlab.comments import Comments
from runner.forges.gitlab.issues import Issues
from runner.forges.gitlab.pipelines import Pipelines
from runner.forges.gitlab.pulse import Pulses
from runner.forges.gitlab.requests import Requests
from runner.forges.gitlab.reviews import Reviews
from runner.forges.gitlab.webhooks import Webhooks


class GitLab(Access, Attachments, Comments, Issues, Pipelines, Pulses, Requests, Reviews, Webhooks):
    """Implements `Forge`."""
