"""GitHub's REST API, also as GitHub Enterprise serves it."""

from runner.forges.github.attachments import Attachments
from runner.forges.github.comments import Comments
from runner.forges.github.issues import Issues
from runner.forges.github.pipelines import Pipelines
from runner.forges.github.pulse import Pulses
from runner.forges.github.requests import Requests
from runner.forges.github.reviews import Reviews
from runner.forges.github.webhooks import Webhooks


class GitHub(Pulses, Attachments, Comments, Issues, Pipelines, Requests, Reviews, Webhooks):
    """Implements `Forge`."""
