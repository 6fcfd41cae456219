"""`users add`, `ls` and `rm`."""

from typing import Annotated, cast, get_args

import typer

from runner.base.errors import UsageError
from runner.base.text import one_line
from runner.cli.common import Json, commands, examples, note, print_json, say, table
from runner.config.fields import suggestion
from runner.config.locate import find_state
from runner.config.service import Role
from runner.store.people import at_the_terminal
from runner.store.users import Users

app = commands()
users_app = commands("The people who may use `covey serve`.")
app.add_typer(users_app, name="users")

UserName = Annotated[str, typer.Argument(help="The name under which the person signs in and is recorded.")]


@users_app.command(epilog=examples("covey users add ann --role operator --role approver"))
def add(
    name: UserName,
    roles: Annotated[
        list[str],
        typer.Option("--role", metavar="ROLE", help="viewer, operator, approver or admin. Repeatable."),
    ],
    as_json: Json = False,
) -> None:
    """Add a user, and print their token. It is shown this once."""
    for role in set(roles) - set(get_args(Role)):
        raise UsageError(f"There is no role {one_line(role, 40)!r}. {suggestion(role, get_args(Role))}")
    token = Users(find_state()).add(name, cast(list[Role], roles), at_the_terminal())
    if as_json:
        print_json({"name": name, "roles": list(dict.fromkeys(roles)), "token": token})
    else:
        note(f"The token of {name}, which is not shown again:")
        say(token)


@users_app.command(epilog=examples("covey users ls"))
def ls(as_json: Json = False) -> None:
    """List the users and their roles."""
    users = Users(find_state()).all().values()
    if as_json:
        print_json([{"name": user.name, "roles": user.roles} for user in users])
    elif users:
        table(("USER", "ROLES"), [(user.name, ", ".join(user.roles)) for user in users])
    else:
        note("There are no users. `covey users add` adds one.")


@users_app.command(epilog=examples("covey users rm ann"))
def rm(name: UserName, as_json: Json = False) -> None:
    """Remove a user. Their token and their sessions end at once."""
    Users(find_state()).remove(name, at_the_terminal())
    print_json({"name": name, "removed": True}) if as_json else say(f"Removed {name}.")
