"""A checkout's latest lists, kept so that a page need not read its files again. Nothing else trusts them."""

from dataclasses import asdict
from typing import Any

from runner.base.errors import DamagedError
from runner.base.stored import read_record, write_record
from runner.checkout.changes.lists import Changes
from runner.checkout.core.layout import Checkout


def keep_listing(checkout: Checkout, changes: Changes) -> None:
    write_record(checkout.listing_record, asdict(changes), synced=False)


def kept_listing(checkout: Checkout) -> Changes | None:
    """None where the files may have changed since."""
    try:
        record = read_record(checkout.listing_record, tree=str)
    except DamagedError:
        return None
    if record is None:
        return None
    lists: dict[str, Any] = {name: tuple(paths) for name, paths in record.items() if name != "tree"}
    return Changes(**lists, tree=record["tree"])
