"""GitHub's OpenAPI description as a judge of calls and replies, and as a server of its own examples."""

import re

from tests.support.forge_server import ForgeServer, Reply

_TYPES = {
    "string": str,
    "integer": int,
    "number": int | float,
    "boolean": bool,
    "array": list | tuple,
    "object": dict,
}


class Description:
    def __init__(self, document):
        self._document = document
        # The most literal route wins: /issues/comments/{id} before /issues/{number}/{anything}.
        self._routes = [
            (re.compile(re.sub(r"\{[\w-]+\}", "[^/]+", re.sub(r"\{path\}", ".*", route))), route)
            for route in sorted(document["paths"], key=lambda route: route.count("{"))
        ]

    def resolved(self, node):
        while "$ref" in node:
            found = self._document
            for key in node["$ref"].split("/")[1:]:
                found = found[key]
            node = found
        return node

    def operation(self, call):
        """Its name and its description. The description is None where GitHub documents no such route."""
        path = call.path.removeprefix("/api/v3")
        for pattern, route in self._routes:
            if pattern.fullmatch(path) and (found := self._document["paths"][route].get(call.method.lower())):
                return f"{call.method} {route}", found
        return f"{call.method} {path}", None

    def faults_of_call(self, call):
        name, operation = self.operation(call)
        if not operation:
            return [f"{name} is not documented"]
        known = {one["name"]: one for one in map(self.resolved, operation.get("parameters", ()))}
        faults = [f"{name} takes no {key}" for key in call.query if key not in known]
        for key, text in call.query.items():
            if schema := known.get(key, {}).get("schema"):
                is_number = self.resolved(schema).get("type") == "integer" and text.isdecimal()
                faults += self._faults(schema, int(text) if is_number else text, f"{name} ?{key}")
        if call.body is not None:
            schema = self.resolved(operation["requestBody"])["content"]["application/json"]["schema"]
            faults += self._faults(schema, call.body, f"{name} body", is_whole=True)
        return faults

    def faults_of_reply(self, call, reply):
        """A stand-in may leave out what we do not read. What it says must be as GitHub says it."""
        name, operation = self.operation(call)
        if not operation:
            return []
        if str(reply.status) not in operation["responses"]:
            return [f"{name} never answers {reply.status}"]
        content = self._content(operation, str(reply.status))
        return self._faults(content["schema"], reply.body, f"{name} reply") if content else []

    def example(self, call, *, is_least):
        """The least one has only the fields that are required, and null wherever that is allowed."""
        if not (operation := self.operation(call)[1]):
            return Reply(404, {"message": "Not Found"})
        status = min(operation["responses"])
        if not (content := self._content(operation, status)):
            return Reply(200, b"")
        value = self.resolved(next(iter(content["examples"].values())))["value"]
        if "$ref" in value:
            value = self.resolved(value)["value"]
        return Reply(int(status), self._least(content["schema"], value) if is_least else value)

    def _content(self, operation, status):
        return self.resolved(operation["responses"][status]).get("content", {}).get("application/json")

    def _forms(self, schema):
        """The alternatives, each with what its parts have in common."""
        schema = self.resolved(schema)
        forms = [{key: value for key, value in schema.items() if key not in ("allOf", "oneOf", "anyOf")}]
        alternatives = [
            form for one in schema.get("oneOf") or schema.get("anyOf") or () for form in self._forms(one)
        ]
        for parts in (*map(self._forms, schema.get("allOf", ())), alternatives or [{}]):
            forms = [_merged(form, part) for form in forms for part in parts]
        return forms

    def _faults(self, schema, value, place, *, is_whole=False):
        return min(
            (list(self._misfits(form, value, place, is_whole)) for form in self._forms(schema)), key=len
        )

    def _misfits(self, form, value, place, is_whole):
        if value is None:
            yield from () if form.get("nullable") else [f"{place} is never null"]
        elif not isinstance(value, _TYPES.get(form.get("type"), object)):
            yield from [f"{place} is no {form['type']}"] * 100  # Worse than any form of the right type.
        elif value not in form.get("enum", [value]):
            yield f"{place} is never {value!r}"
        elif isinstance(value, list | tuple):
            for one in value:
                yield from self._faults(form.get("items", {}), one, f"{place}[]", is_whole=is_whole)
        elif isinstance(value, dict) and (fields := form["properties"]):
            yield from (f"{place} lacks {key}" for key in form["required"] if is_whole and key not in value)
            for key, one in value.items():
                if key in fields:
                    yield from self._faults(fields[key], one, f"{place}.{key}", is_whole=is_whole)
                else:
                    yield f"{place} has no {key}"

    def _least(self, schema, value):
        form = min(self._forms(schema), key=lambda form: len(list(self._misfits(form, value, "", True))))
        if isinstance(value, list | tuple):
            return [self._least(form.get("items", {}), one) for one in value]
        if not (isinstance(value, dict) and (fields := form["properties"])):
            return value
        return {
            key: None if self.resolved(fields[key]).get("nullable") else self._least(fields[key], one)
            for key, one in value.items()
            if key in form["required"]
        }


def _merged(one, other):
    return (
        one
        | other
        | {
            "properties": one.get("properties", {}) | other.get("properties", {}),
            "required": [*one.get("required", ()), *other.get("required", ())],
        }
    )


class ExampleServer(ForgeServer):
    name = "github"

    def __init__(self, description, *, is_least):
        super().__init__()
        self._description, self._is_least = description, is_least

    def beside_the_api(self, call):
        if call.path == "/api/graphql":  # No examples are published for it.
            return Reply(200, {"data": {"nodes": [None]}})
        if not call.path.startswith("/api/"):
            return Reply(200, b"An attached file")
        reply = self._description.example(call, is_least=self._is_least)
        if re.search(r"/issues/\d+$", call.path):  # The example of an issue is a pull request.
            reply.body = {key: value for key, value in reply.body.items() if key != "pull_request"}
        return reply
