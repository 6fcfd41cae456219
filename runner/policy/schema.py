"""The JSON Schema of a policy file, for editors."""

from typing import Any

from runner.config.fields import is_internal
from runner.policy.tables import Policy


def policy_schema() -> dict[str, Any]:
    """The model's schema without what the loader sets, and with the short forms that it accepts."""
    schema = Policy.model_json_schema()
    tables = schema["$defs"]
    for table in (schema, *tables.values()):
        fields = table["properties"].items()
        table["properties"] = {name: row for name, row in fields if not is_internal(row.get("description"))}
        for name, row in table["properties"].items():
            if row.get("default", "") is None:
                del row["default"]  # TOML has no null.
            if name in ("ports", "egress", "allow", "provider_tools"):
                table["properties"][name] = {"description": row["description"], "anyOf": [row, row["items"]]}
    schema["properties"]["extends"] = {
        "type": "string",
        "description": "A shipped policy's name, or a file. Egress and guards add up over both",
    }
    tables["EgressRule"] = {
        "anyOf": [{"type": "string", "description": "HOST or HOST:PORT"}, tables["EgressRule"]]
    }
    glob = {"type": ["string", "integer", "boolean"]}
    tables["Guard"]["properties"]["when"]["additionalProperties"] = {
        "anyOf": [glob, {"type": "array", "items": glob, "minItems": 1}]
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
