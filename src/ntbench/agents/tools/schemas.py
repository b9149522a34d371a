"""Reading a tool's JSON Schema."""

from collections.abc import Iterator
from typing import Any

from pydantic import JsonValue

from ntbench.agents.tools.paths import Steps, path_of
from ntbench.records.chat import Call, Tool


def parameters_of(tool: Tool | None) -> dict[str, dict[str, Any]]:
    """Each parameter's schema, with a reference or an optional form resolved."""
    root: Any = tool.parameters if tool else {}
    properties = root.get("properties")
    return {name: _resolved(part, root) for name, part in properties.items()} if isinstance(properties, dict) else {}


def arguments_of(call: Call, tool: Tool | None) -> Iterator[tuple[str, dict[str, Any]]]:
    """The path and schema of each parameter, and in place of an object or a list of objects, those of its parts."""
    root: Any = tool.parameters if tool else {}

    def parts(steps: Steps, value: JsonValue, schema: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
        if isinstance(value, dict):
            properties = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
            # No path can be written through a key that looks like one.
            for name in (name for name in properties | value if name and set(name).isdisjoint(".[]")):
                yield from parts((*steps, name), value.get(name), _resolved(properties.get(name), root))
        elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            for index, item in enumerate(value):
                yield from parts((*steps, index), item, _resolved(schema.get("items"), root))
        else:
            yield path_of(steps), schema

    for name, schema in parameters_of(tool).items():
        yield from parts((name,), call.arguments.get(name), schema) if name.isidentifier() else [(name, schema)]


def required_of(tool: Tool) -> list[str]:
    """The parameters that a call must give."""
    required = tool.parameters.get("required")
    return [str(name) for name in required] if isinstance(required, list) else []


def with_defaults(call: Call, tool: Tool | None) -> Call:
    """The call, with the schema's default for each argument that it leaves out."""
    defaults: dict[str, JsonValue] = {name: part.get("default") for name, part in parameters_of(tool).items()}
    return Call(tool=call.tool, arguments=defaults | call.arguments)


def schema_error(call: Call, tool: Tool) -> str | None:
    """Why `call` does not fit the tool's schema, or None if it fits."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match
    from referencing import Registry

    if unknown := sorted(call.arguments.keys() - parameters_of(tool).keys()):
        return f'{tool.name} has no argument "{unknown[0]}"'
    # With an empty registry, no reference in a logged schema is ever fetched.
    validator = Draft202012Validator(tool.parameters, registry=Registry())
    try:
        error = best_match(validator.iter_errors(call.arguments))
    except Exception as fault:
        return f"the schema of {tool.name} cannot be used ({type(fault).__name__})"
    return None if error is None else str(error.message)[:200]


def _resolved(schema: Any, root: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(schema, dict):
        return {}
    forms = schema.get("anyOf")
    if isinstance(forms, list):
        schema = next((form for form in forms if isinstance(form, dict) and form.get("type") != "null"), {}) | schema
    definitions = root.get("$defs")
    named = definitions.get(str(schema.get("$ref")).rpartition("/")[2]) if isinstance(definitions, dict) else None
    return {**named, **schema} if isinstance(named, dict) else dict(schema)
