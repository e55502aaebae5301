"""Reads botocore's service models, which mark their sensitive shapes."""

import gzip
import json
import re
from collections.abc import Iterator
from typing import Any

from reads import Field, Read, example_url, secret_fields

type Json = dict[str, Any]


def is_description(name: str) -> bool:
    return name.endswith(("/service-2.json.gz", "/endpoint-rule-set-1.json.gz"))


def reads_of_botocore(files: dict[str, bytes], harmless_calls: list[str]) -> Iterator[Read]:
    # Sorted, so that the newest version of each service stays.
    folders = {name.split("/")[2]: name.rpartition("/")[0] for name in sorted(files)}
    for folder in folders.values():
        model = json.loads(gzip.decompress(files[f"{folder}/service-2.json.gz"]))
        rules = gzip.decompress(files[f"{folder}/endpoint-rule-set-1.json.gz"]).decode()
        signing_name = model["metadata"].get("signingName", model["metadata"]["endpointPrefix"])
        for name, operation in model["operations"].items():
            call = f"{signing_name}:{name}"
            is_get = operation["http"]["method"] == "GET"
            if "output" not in operation or not (is_get or is_among(call, harmless_calls)):
                continue
            fields = fields_of(operation["output"]["shape"], model["shapes"])
            prefix = operation.get("endpoint", {}).get("hostPrefix", "")
            hosts = hosts_of(rules, prefix)
            if is_get:
                for host in hosts:
                    yield Read(example_url(f"https://{host}", operation["http"]["requestUri"]), fields)
            elif hosts and fields:
                yield Read(f"https://{hosts[0]}/", fields, call)


def is_among(call: str, patterns: list[str]) -> bool:
    return any(call.startswith(own[:-1]) if own.endswith("*") else call == own for own in patterns)


def hosts_of(rules: str, prefix: str) -> list[str]:
    """Each name under which the service answers in one region: the usual one, FIPS, dual-stack and so on."""
    hosts = set()
    for template in re.findall(r'"url": ?"https://([^"/]+)', rules):
        host = re.sub(r"\{\w+#dnsSuffix\}", "amazonaws.com", prefix + template)
        host = re.sub(r"\{\w+#dualStackDnsSuffix\}", "api.aws", host)
        host = re.sub(r"\{[^}]*egion\}|\b(us|ca|eu|ap)-(gov-)?[a-z]+-\d\b", "us-east-1", host)
        hosts.add(re.sub(r"\{[^}]*\}", "x", host))
    return sorted(host for host in hosts if host.endswith((".amazonaws.com", ".api.aws")))


def fields_of(root: str, shapes: dict[str, Json]) -> tuple[str, ...]:
    def field(name: str, member: Json) -> Field:
        shape = shapes[member["shape"]]
        is_marked = bool(shape.get("sensitive"))
        while inner := shape.get("member") or shape.get("value"):
            shape = shapes[inner["shape"]]
            is_marked = is_marked or bool(shape.get("sensitive"))
        holds_text = shape["type"] in ("string", "blob") and "enum" not in shape
        return Field(member.get("locationName", name), holds_text, is_marked)

    def members(name: str) -> tuple[list[Field], list[str]]:
        shape = shapes[name]
        own = shape.get("members", {})
        inner = [*own.values(), *(shape[part] for part in ("member", "value") if part in shape)]
        return [field(name, member) for name, member in own.items()], [member["shape"] for member in inner]

    return secret_fields([root], members)
