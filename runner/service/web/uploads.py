"""Files that people send with a form, and get back."""

from pathlib import PurePosixPath
from urllib.parse import quote

from aiohttp import BodyPartReader, web

from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.base.threads import in_thread
from runner.base.units import format_size
from runner.service.web.responses import TYPED, form
from runner.store.attachments import MAX_FILE, Attachments, File, from_a_person, shown_name
from runner.store.task_record import TaskRecord

MULTIPART = "multipart/form-data"
MOST_FILES = 20
MOST_AT_ONCE = 50 << 20
_MOST_PARTS = 100
_IMAGES = {".png": "image/png", ".jpg": "image/jpeg", ".gif": "image/gif", ".webp": "image/webp"}
"""A stored name ends so only where its bytes agree."""


async def form_with_files(request: web.Request) -> tuple[dict[str, str], tuple[File, ...]]:
    """Reading ends at the first limit that is passed. The error page has the fields that came before."""
    if request.content_type != MULTIPART:
        return await form(request), ()
    request[TYPED] = fields = dict[str, str]()
    try:
        sent = await _read_parts(request, fields)
    except (ValueError, AssertionError, RuntimeError):  # As aiohttp reports malformed parts.
        raise UsageError(f"The form cannot be read. Send it as {MULTIPART} in UTF-8.") from None
    return fields, await in_thread(lambda: tuple(from_a_person(*one) for one in sent))


async def _read_parts(request: web.Request, fields: dict[str, str]) -> list[tuple[str, bytes]]:
    sent: list[tuple[str, bytes]] = []
    reader, room_for_text = await request.multipart(), request.client_max_size
    for _ in range(_MOST_PARTS):
        if (part := await reader.next()) is None:
            return sent
        if not (isinstance(part, BodyPartReader) and part.name):
            raise ValueError
        if part.name != "files":
            text = await _at_most(part, room_for_text, "The text is too long. Attach the bulk as a file.")
            fields[part.name], room_for_text = text.decode().replace("\r\n", "\n"), room_for_text - len(text)
            continue
        name = PurePosixPath(part.filename or "").name
        too_large = f"{one_line(name, 80)} is larger than {format_size(MAX_FILE)}. Attach a part of it."
        # A browser sends an empty part where no file was chosen.
        if (content := await _at_most(part, MAX_FILE, too_large)) or name:
            sent.append((name, content))
        if len(sent) > MOST_FILES or sum(len(content) for _, content in sent) > MOST_AT_ONCE:
            break
    raise web.HTTPRequestEntityTooLarge(
        MOST_AT_ONCE,
        text=f"A message takes {MOST_FILES} files, of {format_size(MOST_AT_ONCE)} in all. Attach less.",
    )


async def _at_most(part: BodyPartReader, limit: int, refusal: str) -> bytes:
    content = bytearray()
    while not part.at_eof():
        content += await part.read_chunk(1 << 16)
        if len(content) > limit:
            raise web.HTTPRequestEntityTooLarge(limit, text=refusal)
    return bytes(content)


def download(record: TaskRecord, name: str, kind: str | None = None) -> web.Response:
    """Always to be saved. Only a true image has a type of its own, so that a page can show it."""
    content = Attachments(record.state_dir, record.id).read(name)
    kind = kind or _IMAGES.get(PurePosixPath(name).suffix, "application/octet-stream")
    # A stored name has only letters and digits, of any script, and `_.-`.
    shown = shown_name(name)
    named = f'filename="{shown}"' if shown.isascii() else f"filename*=UTF-8''{quote(shown)}"
    saved = {"Content-Disposition": f"attachment; {named}"}
    return web.Response(body=content, content_type=kind, headers=saved)
