import json

import pytest

from runner.policy.tables import Models
from runner.providers.call import join
from runner.providers.refusal import Refusal
from runner.wall.model.screening import CONTEXT_TOKENS, screen
from tests.support.gateway import ask

URL_IMAGE = {"type": "image", "source": {"type": "url", "url": "https://x.test/a.png"}}
FETCH = {"type": "web_fetch_20250910", "name": "web_fetch"}
EVERYTHING = ("web_search", "web_fetch", "code_execution", "mcp", "url_sources")


def saying(*blocks, **fields):
    return ask(messages=[{"role": "user", "content": list(blocks)}], **fields)


def screened(body, **models):
    return screen(body if isinstance(body, bytes) else json.dumps(body).encode(), Models(**models))


def refusal(body, **models):
    with pytest.raises(Refusal) as caught:
        screened(body, **models)
    return caught.value


@pytest.mark.parametrize(
    ("body", "feature"),
    [
        (ask(tools=[{"type": "web_search_20250305", "name": "web_search"}]), "web_search"),
        (ask(tools=[FETCH]), "web_fetch"),
        (ask(tools=[{"type": "code_execution_20250825", "name": "code_execution"}]), "code_execution"),
        (ask(container="container_1"), "code_execution"),
        (ask(mcp_servers=[{"type": "url", "url": "https://x.test", "name": "x"}]), "mcp"),
        (ask(tools=[{"type": "mcp_toolset", "mcp_server_name": "x"}]), "mcp"),
        (
            saying({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": FETCH}}),
            "web_fetch",
        ),
        (saying(URL_IMAGE), "url_sources"),
        (ask(system=[URL_IMAGE]), "url_sources"),
        (saying({"type": "tool_result", "content": [URL_IMAGE]}), "url_sources"),
        (saying({"type": "document", "source": {"type": "content", "content": [URL_IMAGE]}}), "url_sources"),
        (saying({"type": "text", "text": "", "new": {"input": [[URL_IMAGE]]}}), "url_sources"),
    ],
)
def test_what_makes_the_provider_reach_out_needs_its_own_permission(body, feature):
    others = tuple(name for name in EVERYTHING if name != feature)
    assert f'add "{feature}"' in refusal(body, provider_tools=others).reason
    assert screened(body, provider_tools=(feature,)).rounds


@pytest.mark.parametrize(
    "body",
    [
        ask(fallbacks=[{"model": "claude-fable-5-2"}]),
        ask(thread={"type": "continue", "previous_message_id": "msg_1"}),
        ask(Model="claude-fable-5-2"),
        ask(speed="ludicrous"),
        ask(context_management={"edits": [{"type": "compact_20260112"}]}),
        ask(tools=[{"type": "advisor_20260301", "name": "advisor", "model": "claude-fable-5-2"}]),
        ask(tools=[{"type": "browse_20990101", "name": "browse"}]),
        ask(tools=[{"name": "web_fetch", "Type": "web_fetch_20250910"}]),
        saying({"type": "image_url", "image_url": {"url": "https://x.test"}}),
        saying({"type": "text", "text": "", "\u017fource": "x"}),
        saying({"type": "image", "source": {"type": "base64", "url": "https://x.test"}}),
        saying({"type": "document", "source": {"type": "file", "file_id": "file_1"}}),
        saying({"type": "container_upload", "file_id": "file_1"}),
    ],
)
def test_what_the_gateway_does_not_know_is_refused_under_any_policy(body):
    assert refusal(body, provider_tools=EVERYTHING).status == 400


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"\xff",
        b"[" * 100_000,
        json.dumps(ask()).encode("utf-16"),
        ask(temperature=float("nan")),
        ask(max_tokens=None),
        ask(max_tokens=-5),
        ask(max_tokens=True),
        ask(max_tokens=1e3),
        ask(model=["a"]),
        ask(model="a\x1b[2J"),
        ask(tools={"0": FETCH}),
        ask(tools=[[FETCH]]),
        ask(thinking="yes"),
        saying({"type": "image", "source": "https://x.test"}),
        saying({"type": "tool_definition"}),
    ],
    ids=lambda _: "",
)
def test_a_malformed_request_is_refused(body):
    assert refusal(body).status == 400


def test_json_that_would_swell_in_memory_is_refused_unparsed():
    assert refusal(b"[" + b"[]," * 600_000 + b"[]]").status == 413


def test_of_a_repeated_key_only_the_screened_value_goes_on():
    raw = (
        b'{"tools":[%b],"max_tokens":99999,' % json.dumps(FETCH).encode()
        + json.dumps(ask(tools=[]))[1:].encode()
    )
    sent = join(screened(raw).fields)
    assert b"web_fetch" not in sent
    assert b"99999" not in sent


def test_ordinary_content_passes_unchanged_even_where_it_speaks_of_urls():
    body = saying(
        {"type": "text", "text": 'é 日本 \ud83d \\\ud83d "https://x.test"'},
        {
            "type": "tool_use",
            "id": "a",
            "name": "Write",
            "input": {"Source": URL_IMAGE, "content": [URL_IMAGE]},
        },
        {
            "type": "tool_result",
            "tool_use_id": "a",
            "content": [{"type": "tool_reference", "tool_name": "Write"}],
        },
        {"type": "search_result", "source": "https://x.test", "content": [{"type": "text", "text": "x"}]},
        tools=[{"name": "Write", "input_schema": {"properties": {"source": {"type": "url"}, "Big": {}}}}],
        mcp_servers=[],
    )
    call = screened(body)
    assert json.loads(join(call.fields)) == body
    assert not call.rounds


def test_a_policy_limits_the_models_with_or_without_their_date():
    allow = ("claude-haiku-4-5", "claude-sonnet-*")
    for model in ("claude-haiku-4-5-20251001", "claude-sonnet-5-6"):
        assert screened(ask(model=model), allow=allow).model == model
    assert "claude-sonnet-*" in refusal(ask(), allow=allow).reason


def test_the_bound_covers_what_is_small_to_send_and_large_to_read():
    tiny = {"type": "base64", "media_type": "x", "data": "AA=="}
    assert screened(saying(*[{"type": "image", "source": tiny}] * 10)).input_bound > 50_000
    assert screened(saying({"type": "document", "source": tiny})).input_bound == CONTEXT_TOKENS
    references = [{"type": "tool_reference", "tool_name": "big"}] * 20
    assert (
        screened(saying(*references, tools=[{"name": "big", "description": "x" * 5000}])).input_bound
        > 100_000
    )


@pytest.mark.parametrize(("asked", "sent"), [({}, 8), ({"max_uses": 3}, 3), ({"max_uses": 500}, 8)])
def test_web_searches_are_limited_so_that_their_fee_can_be_reserved(asked, sent):
    body = ask(tools=[{"type": "web_search_20250305", "name": "web_search", **asked}])
    call = screened(body, provider_tools=("web_search",))
    assert call.web_searches == json.loads(call.fields["tools"])[0]["max_uses"] == sent
