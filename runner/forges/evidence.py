"""The attached files and the logs of jobs that a run may have, under the filter and the vouching."""

from collections.abc import Iterable, Sequence
from typing import Any

from runner.base.credentials import SHORTEST_REAL_SECRET
from runner.base.errors import RefusedError, UsageError
from runner.base.text import one_line
from runner.base.units import format_size
from runner.forges import job_logs
from runner.forges.forge import Forge
from runner.forges.interface import Attachment, Job, Kind, Request, Topic
from runner.forges.reading import Screen, admitted_attachments
from runner.store.attachments import MAX_FILE, File


def fetch(forge: Forge, project: str, number: int, attachment: Attachment, secrets: Sequence[str]) -> File:
    content = bytearray()
    for chunk in forge.attached(number, attachment):
        content += chunk
        if len(content) > MAX_FILE:
            raise RefusedError(f"It is larger than {format_size(MAX_FILE)}. Ask for a part of it.")
    return File(attachment.name, without(secrets, bytes(content)), project)


def without(secrets: Sequence[str], content: bytes) -> bytes:
    for secret in secrets:
        if len(secret) >= SHORTEST_REAL_SECRET:  # A shorter one may be in an image by chance.
            content = content.replace(secret.encode(errors="replace"), b"[secret]")
    return content


def find_attachment(forge: Forge, screen: Screen, kind: Kind, topic: Topic, wanted: str) -> Attachment:
    """By its link, or else the newest of that name. Nothing that a run names is ever fetched as it is."""
    screen.require(kind, topic)
    comments = screen.admitted(kind, topic, forge.comments(kind, topic.number))
    for one in reversed(admitted_attachments(forge, screen, kind, topic, comments)):
        if wanted == one.name or wanted.endswith(one.url):
            return one
    raise UsageError(
        f"Number {topic.number} has no such attachment, or it is withheld. Reading it lists its files."
    )


def job_named(jobs: Iterable[Job], wanted: str) -> Job | None:
    return next((job for job in jobs if wanted in (job.name, str(job.id))), None)


def read_job_log(forge: Forge, screen: Screen, request: Request, wanted: str, offset: int) -> dict[str, Any]:
    """Only of a job that ran on the request's present commit."""
    screen.require("request", request)
    if not screen.is_vouched("request", request):
        raise RefusedError(
            f"Number {request.number} has changed since a writer asked you to work on it, so its logs are "
            "withheld. Ask a writer to mention you again."
        )
    jobs = sorted(forge.jobs(request), key=lambda job: job.outcome != "failed")
    if (job := job_named(jobs, wanted)) is None:
        known = ", ".join(f"{one_line(job.name, 80)} ({job.id})" for job in jobs[:30]) or "none"
        raise UsageError(f"The pipeline has no job {one_line(wanted)!r} with a log. It has: {known}.")
    shown = {"job": one_line(job.name), "outcome": job.outcome, **job_logs.page(forge.log(job), offset)}
    if job.outcome == "failed" and not offset and shown["next_offset"]:
        shown["failing_step"] = job_logs.failing_step(forge.log(job))
    return shown
