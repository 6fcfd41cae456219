"""Which role each route needs. Every role reads, and a change that is not listed needs an admin."""

from dataclasses import dataclass

from aiohttp import web

from runner.base.errors import ForbiddenError
from runner.config.service import Role
from runner.store.people import Person

READING = frozenset({"GET", "HEAD"})

_CHANGES: dict[str, Role] = {
    "/signout": "viewer",
    "/tasks": "operator",
    "/tasks/{task}/stop": "operator",
    "/tasks/{task}/dismiss": "operator",
    "/tasks/{task}/resume": "operator",
    "/tasks/{task}/answer": "operator",
    "/tasks/{task}/reply": "operator",
    "/tasks/{task}/push": "operator",
    "/tasks/{task}/pick": "operator",
    "/tasks/{task}/budget": "operator",
    "/projects/{project}/check": "operator",
    "/approvals/{approval}/approve": "approver",
    "/approvals/{approval}/deny": "approver",
}


def role_for(method: str, route: str) -> Role:
    """A route of the API needs what the page's route of the same name does."""
    return "viewer" if method in READING else _CHANGES.get(route.removeprefix("/api"), "admin")


@dataclass(frozen=True)
class Visitor:
    who: Person
    roles: frozenset[Role]

    def may(self, role: Role) -> bool:
        return bool(self.roles & {role, "admin"}) or (role == "viewer" and bool(self.roles))

    def require(self, role: Role) -> None:
        if not self.may(role):
            own = " and ".join(sorted(self.roles))
            raise ForbiddenError(f"This needs the role {role}, and {self.who.user} has {own}. Ask an admin.")


VISITOR = web.RequestKey("visitor", Visitor)
