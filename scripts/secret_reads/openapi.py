"""Reads OpenAPI and Swagger descriptions, and Google's discovery documents, whose schemas are nearly the same."""

from collections.abc import Callable, Iterator
from typing import Any

from reads import Field, Read, example_url, secret_fields

type Json = dict[str, Any]


def reads_of_openapi(description: Json, base: str) -> Iterator[Read]:
    def resolve(reference: str) -> Json:
        found = description
        for step in reference.split("/")[1:]:
            key = step.replace("~1", "/").replace("%7B", "{").replace("%7D", "}")
            found = found[int(key)] if isinstance(found, list) else found[key]
        return found

    for path, methods in description["paths"].items():
        if "get" not in methods:
            continue
        successes = [response for status, response in methods["get"]["responses"].items() if status.startswith("2")]
        yield Read(example_url(base, path), fields_of(successes, resolve))


def reads_of_discovery(document: Json) -> Iterator[Read]:
    base = document["rootUrl"] + document["servicePath"]
    resources = [document]
    while resources:
        resource = resources.pop()
        resources.extend(resource.get("resources", {}).values())
        for method in resource.get("methods", {}).values():
            if method["httpMethod"] == "GET" and "response" in method:
                fields = fields_of([method["response"]], document["schemas"].__getitem__)
                yield Read(example_url(base, method.get("flatPath", method["path"])), fields)


def fields_of(roots: list[Json], resolve: Callable[[str], Json]) -> tuple[str, ...]:
    # A dictionary cannot be a set's member, so the walk goes by identity.
    by_identity: dict[int, Json] = {}

    def identity(schema: Json) -> int:
        by_identity[id(schema)] = schema
        return id(schema)

    def members(key: int) -> tuple[list[Field], list[int]]:
        schema = by_identity[key]
        if "$ref" in schema:
            return [], [identity(resolve(schema["$ref"]))]
        properties = {name: own for name, own in schema.get("properties", {}).items() if is_in_replies(own)}
        fields = [Field(name, holds_text(own, resolve)) for name, own in properties.items()]
        inner = [*properties.values(), *schema.get("content", {}).values()]
        inner += [schema.get(keyword) for keyword in ("schema", "items", "additionalProperties")]
        inner += [choice for keyword in ("allOf", "anyOf", "oneOf") for choice in schema.get(keyword, [])]
        return fields, [identity(other) for other in inner if isinstance(other, dict)]

    return secret_fields(map(identity, roots), members)


def is_in_replies(schema: Json) -> bool:
    # Google has no `writeOnly`, and says so in words.
    return not schema.get("writeOnly") and "input only" not in schema.get("description", "").lower()


def holds_text(schema: Json, resolve: Callable[[str], Json]) -> bool:
    """An object with members of its own is judged by those."""
    while "$ref" in schema or "items" in schema:
        schema = resolve(schema["$ref"]) if "$ref" in schema else schema["items"]
    is_structured = "properties" in schema or "enum" in schema
    return not is_structured and schema.get("type") not in ("boolean", "integer", "number")
