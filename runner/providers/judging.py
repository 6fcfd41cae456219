"""Judges a provider's error by what it says, whether it came as a status, in a stream or with a 200."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from runner.base.text import one_line
from runner.providers.refusal import NEWER_CLAUDE_CODE, Fault, Refusal, blocked
from runner.store.jsonl import parse

LONGEST_PAUSE = 31 * 24 * 3600
_WIDTH = 400
_LIMIT = "anthropic-ratelimit-unified-"

# Parts of the errors' names at Anthropic, Bedrock, Vertex, Azure and LiteLLM, and the status that each means.
_NAMES = {
    "overloaded": 529,
    "ratelimit|throttling|resourceexhausted|toomanyrequests": 429,
    "authentication|unauthenticated|unrecognizedclient|expiredtoken": 401,
    "billing|budgetexceeded|insufficientquota": 402,
    "permission|accessdenied": 403,
    "notfound": 404,
    "toolarge": 413,
    "invalidrequest|validation|invalidargument|badrequest": 400,
}
_OUT_OF_CREDIT = re.compile(r"credit balance|usage limits?|spend(ing)?[ _](limit|cap)|budget has been")
_FILTERED = re.compile(
    r"content.?(filter|polic|management)|usage polic|responsibleai|guardrail.?interven"
    r"|(blocked|flagged|violat).{0,40}(guardrail|moderation|safety)"
)
_TOO_LONG = re.compile(
    r"context.?(length|window|limit)|too many (input )?tokens|(prompt|input|conversation).{0,20}too long"
)
# Claude Code knows these, and compacts the conversation or asks for less.
_KNOWN_TOO_LONG = re.compile(r"(prompt|input) is too long|`max_tokens` exceed")
_TOO_OLD = re.compile(r"claude_code_version_too_old|claude update")
_NO_SUCH_MODEL = re.compile(r"(invalid|unknown|unavailable).model|model identifier is invalid|not servable")
_MODEL = re.compile(r"model|deployment")
_MARKUP = re.compile(r"<(script|style)\b.*?(</\1>|\Z)|<[^<>]*>", re.DOTALL | re.IGNORECASE)
_PAGE_BYTES = 200_000


@dataclass(frozen=True)
class _Said:
    words: str
    names: str
    """Its types and codes, in lower case."""


def is_error(body: bytes) -> bool:
    """Whether a reply with a good status is an error all the same."""
    if (value := _object(body)) is None:
        return b":exception-type" in body[:1000]
    return holds_error(value)


def holds_error(value: Mapping[str, Any]) -> bool:
    if value.get("type") not in (None, "error"):
        return False
    names = ("error", "__type", "detail")
    return "type" in value or any(key in names or key.endswith("Exception") for key in value if value[key])


def is_page(body: bytes, headers: Mapping[str, str]) -> bool:
    is_html = headers.get("content-type", "").lower().startswith("text/html")
    return body.lstrip().startswith(b"<") or (is_html and b"<" in body and _object(body) is None)


def judge(status: int, headers: Mapping[str, str], body: bytes, login: str, model: str) -> Refusal:
    """The result has no `trouble` where only this request is at fault. `body` must hold no credential."""
    said = _read(body, headers)
    # A page's words are shown but not judged, since its menus and its footer can say anything.
    text = "" if is_page(body, headers) else f"{said.names} {said.words}".lower()
    shown = one_line(said.words, _WIDTH).rstrip(".")
    what = ": ".join(filter(None, [f"HTTP {status}" if status >= 300 else "in its reply", shown]))
    if status < 300 and headers.get("content-type", "").lower().startswith("text/html"):
        reason = f"The model API's address gave a web page ({what}). Check the base URL."
        return Refusal(502, reason, "install", alone=blocked(what))
    alone = blocked(what) if status == 403 or is_page(body, headers) else None
    status, pause = _meant(status, said.names), _pause(headers)
    if status == 402 or (status in (400, 429) and not pause and _OUT_OF_CREDIT.search(text)):
        reason = f"The provider's account is out of credit ({what}). Raise its limit."
        return Refusal(status, reason, "install")
    if _TOO_OLD.search(text):
        reason = f"This Claude Code is too old for {model} ({what}). Run {NEWER_CLAUDE_CODE} on the host."
        return Refusal(400, reason, "install", model=model, is_too_old=True)
    if status != 429 and _FILTERED.search(text):
        return Refusal(400, f"The provider's filter blocked this conversation ({what}).", fault="content")
    if status not in (413, 429) and _TOO_LONG.search(text) and "beta" not in text:
        fault: Fault = "request" if _KNOWN_TOO_LONG.search(text) else "length"
        return Refusal(400, f"The conversation is too long for the model API ({what}).", fault=fault)
    if (status == 404 and _MODEL.search(text)) or (status == 400 and _NO_SUCH_MODEL.search(text)):
        advice = "Choose another, or give the provider's name for it in `provider.aliases`."
        reason = f"The provider has no model or deployment {model} ({what}). {advice}"
        return Refusal(status, reason, "install", model=model)
    if status in (401, 403) and _MODEL.search(text):
        reason = f"The model API refused the credential for {model} ({what}). Check the rights of {login}."
        return Refusal(status, reason, "install", model=model, alone=alone)
    if status in (401, 403):
        reason = f"The model API refused the credential ({what}). Check {login}."
        return Refusal(status, reason, "install", alone=alone)
    if status in (404, 405, 501):
        reason = f"No Messages API is at that address ({what}). Check the base URL."
        return Refusal(status, reason, "install", alone=alone)
    if status == 429 and _is_used_up(headers):
        return Refusal(status, f"The usage limit is reached ({what}).", "busy", pause)
    if status == 429 or ((status == 408 or status >= 500) and headers.get("x-should-retry") != "false"):
        state = {429: "limits the rate of calls", 529: "is overloaded"}.get(status, "fails")
        return Refusal(status, f"The model API {state} ({what}).", "busy", pause, model=model)
    return Refusal(status, f"The model API refused the call ({what}).", fault="request")


def _object(body: bytes) -> dict[str, Any] | None:
    return parse(body.strip().removeprefix(b"[").removesuffix(b"]"))  # Google wraps a stream's in a list.


def _read(body: bytes, headers: Mapping[str, str]) -> _Said:
    names, words = [headers.get("x-amzn-errortype", "")], ""
    if (node := _object(body)) is None:
        # Plain text, or a frame of Bedrock's binary stream, which has the error's name and then its JSON.
        text = body[: 10 * _WIDTH].decode(errors="replace")
        if frame := re.search(r":exception-type\W+(\w+?Exception).*?(\{.*\})", text, re.DOTALL):
            node = {frame[1]: parse(frame[2].encode())}
        elif is_page(body, headers):
            words = " ".join(_MARKUP.sub(" ", body[:_PAGE_BYTES].decode(errors="replace")).split())
        else:
            words = text
    while node:
        named = [node.get(key) for key in ("type", "__type", "code", "status", "error_code")]
        exceptions = [key for key in node if key.endswith("Exception")]
        names += [name for name in (*named, *exceptions) if isinstance(name, str)]
        names += [str(name) for name in named if isinstance(name, int)]
        inner = [node.get(key) for key in ("message", "Message", "error", "detail", "details", *exceptions)]
        words = words or next((one for one in inner if isinstance(one, str)), "")
        node = next((one for one in inner if isinstance(one, dict)), None)
    words = words[: 10 * _WIDTH]
    # LiteLLM puts the name before the words.
    names += re.findall(r"^litellm\.(\w+)", words)
    return _Said(words, " ".join(name[:100] for name in names).lower())


def _meant(status: int, names: str) -> int:
    """A specific status is believed. A gateway hides all kinds of error behind a 200, a 400 or a 500."""
    if 400 < status < 500 or status == 529:
        return status
    plain = names.replace("_", "")
    named = next((meant for pattern, meant in _NAMES.items() if re.search(pattern, plain)), None)
    code = re.search(r"\b[45]\d\d\b", names)
    return named or (status if status >= 400 else int(code[0]) if code else 500)


def _is_used_up(headers: Mapping[str, str]) -> bool:
    return f"{_LIMIT}reset" in headers and not headers.get(f"{_LIMIT}status", "").startswith("allowed")


def _pause(headers: Mapping[str, str]) -> float:
    """The seconds until every time that the provider names has come."""
    asked, pauses = headers.get("retry-after", ""), [0.0]
    with suppress(ValueError, OverflowError):
        is_number = re.fullmatch(r"\d+(\.\d+)?", asked)
        pauses.append(float(asked) if is_number else _until(parsedate_to_datetime(asked).timestamp()))
    if _is_used_up(headers) and re.fullmatch(r"\d{1,12}(\.\d+)?", reset := headers[f"{_LIMIT}reset"]):
        pauses.append(_until(float(reset)))
    return min(max(pauses), LONGEST_PAUSE)


def _until(moment: float) -> int:
    return math.ceil(moment - time.time())
