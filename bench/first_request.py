"""From `covey code` to the first request with no environment, beside `claude -p` in a plain container."""

import statistics

from bench.environments import PROMPT, first_requests, repository, seconds_to
from bench.startup import COVEY, scratch_state
from runner.install.recipe import image_tag

ROUNDS = 9
TARGET_RATIO = 1.5


def measure() -> list[tuple[str, float, float, float]]:
    with scratch_state() as state, first_requests() as (_, asked):
        repo = repository(state.root.parent / "plain", {"app.js": ""})
        # On the host's network, so that it reaches the scripted model. It is told to ask for nothing else.
        variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
        plain = (
            "docker",
            "run",
            "--rm",
            "--network=host",
            *(f"--env={one}" for one in variables),
            image_tag(),
        )
        ways = [(COVEY, "code", repo, PROMPT), (*plain, "claude", "-p", PROMPT)]
        rounds = [[seconds_to(asked, *way) for way in ways] for _ in range(ROUNDS + 1)]
    ours, reference = map(statistics.median, zip(*rounds[1:], strict=True))
    return [("`covey code`, to its first model request", ours, reference, TARGET_RATIO)]
