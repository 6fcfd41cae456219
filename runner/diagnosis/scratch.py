"""Tasks that leave nothing behind in the install."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from runner.base.removal import remove_tree
from runner.base.tomlfile import quoted
from runner.config.settings import Settings
from runner.policy.tables import Models


@contextmanager
def scratch_settings(own: Settings, policy: str, models: Models, **changes: Any) -> Iterator[Settings]:
    """With a state directory that is removed afterwards, and a policy of this text and these models."""
    folder = Path(tempfile.mkdtemp(prefix="doctor-", dir=own.state.shared))
    try:
        (path := folder / "policy.toml").write_text(f"version = 1\n{policy}\n{_models_text(models)}", "utf-8")
        bare = {"state_dir": folder, "work_dir": None, "policy": str(path), "ceiling": None, "warnings": ()}
        yield own.model_copy(update={**bare, "projects": {}, "mcp": {}, **changes})
    finally:
        remove_tree(folder)


def _models_text(models: Models) -> str:
    """Somebody waits for the answer, so a provider in trouble is not waited for."""
    lines = ["[models]", 'outage_wait = "1s"', f"allow = [{', '.join(map(quoted, models.allow))}]"]
    for model, price in models.prices.items():
        lines += [f"[models.prices.{quoted(model)}]"]
        lines += [f"{kind} = {usd}" for kind, usd in price.rates().items()]
    return "\n".join(lines)
