"""The service's named users. Only the hash of a token is stored, and it is read anew for each request."""

import hashlib
import hmac
import secrets
from collections.abc import Iterable
from dataclasses import dataclass

from runner.base.errors import DamagedError, NotFoundError, UsageError
from runner.base.state import StateDir
from runner.base.stored import read_record, write_record
from runner.base.text import one_line
from runner.config.service import Role
from runner.config.settings_values import NAME, NAME_RULE
from runner.store.events.install import UserAdded, UserRemoved, install_log
from runner.store.people import Person


@dataclass(frozen=True)
class User:
    name: str
    roles: tuple[Role, ...]
    token_hash: str


class Users:
    def __init__(self, state: StateDir) -> None:
        self._path = state.service / "users.json"
        self._log = install_log(state)

    def all(self) -> dict[str, User]:
        stored = read_record(self._path, users=dict) or {"users": {}}
        try:
            return {
                name: User(name, tuple(it["roles"]), it["sha256"]) for name, it in stored["users"].items()
            }
        except (TypeError, KeyError):
            raise DamagedError(
                self._path, "is damaged. Restore it, or remove it and add the users again."
            ) from None

    def with_token(self, token: str) -> User | None:
        offered = _hash(token)
        return next(
            (user for user in self.all().values() if hmac.compare_digest(user.token_hash, offered)), None
        )

    def add(self, name: str, roles: Iterable[Role], who: Person) -> str:
        """The new user's token."""
        if not NAME.fullmatch(name):
            raise UsageError(f"{one_line(name, 80)!r} cannot be a user's name. {NAME_RULE}")
        token = f"covey_{secrets.token_urlsafe(32)}"
        user = User(name, tuple(dict.fromkeys(roles)), _hash(token))
        with self._log.claim():
            users = self.all()
            if name.casefold() in map(str.casefold, users):
                raise UsageError(f"There is a user {name} already. For a new token or role, remove it first.")
            self._log.append(UserAdded(name=name, roles=user.roles, who=who))
            self._save([*users.values(), user])
        return token

    def remove(self, name: str, who: Person) -> None:
        with self._log.claim():
            if name not in (users := self.all()):
                raise NotFoundError(f"There is no user {one_line(name, 80)!r}. `covey users ls` lists them.")
            self._save(user for user in users.values() if user.name != name)
            self._log.append(UserRemoved(name=name, who=who))

    def _save(self, users: Iterable[User]) -> None:
        stored = {user.name: {"roles": user.roles, "sha256": user.token_hash} for user in users}
        write_record(self._path, {"users": stored})


def _hash(token: str) -> str:
    """A token is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.strip().encode(errors="backslashreplace")).hexdigest()
