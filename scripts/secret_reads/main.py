"""Lists the reads that may return a credential, from each service's published API description.

The list goes to standard output. A test checks that the presets ask about, deny or mask everything on it.
"""

import argparse
import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]
from aws import is_description, reads_of_botocore
from openapi import reads_of_discovery, reads_of_openapi
from packages import from_npm, from_pypi
from reads import Read, with_telling_path
from sdks import reads_of_python_sdk, reads_of_typescript_sdk

HERE = Path(__file__).parent
PRESETS = yaml.safe_load((HERE / "../../policy/presets/services.yaml").read_text())
SOURCES = tomllib.loads((HERE / "sources.toml").read_text())
LEFT_ALONE = tomllib.loads((HERE / "left_alone.toml").read_text())


def reads_of(source: dict[str, Any], cache: Path) -> Iterator[Read]:
    package = source["package"]
    match source["kind"]:
        case "botocore":
            yield from reads_of_botocore(from_pypi(cache, package, is_description), PRESETS["aws"]["harmless_calls"])
        case "discovery":
            apis = "|".join(host.split(".")[0] for host in PRESETS["gcp"]["hosts"])
            documents = from_pypi(cache, package, lambda name: bool(re.search(rf"/({apis})\.\w+\.json$", name)))
            for document in documents.values():
                yield from reads_of_discovery(json.loads(document))
        case "openapi":
            files = from_npm(cache, package, lambda name: name == source["file"])
            yield from reads_of_openapi(json.loads(files[source["file"]]), source["base"])
        case "python":
            files = from_pypi(cache, package, lambda name: bool(re.search(r"/(types|resources)/.*\.py$", name)))
            yield from reads_of_python_sdk(files, source["base"])
        case "typescript":
            files = from_npm(cache, package, lambda name: name.startswith(("src/funcs/", "src/models/")))
            yield from reads_of_typescript_sdk(files, source["base"])
        case other:
            raise ValueError(f"sources.toml: {other} is no kind of source")


def without_those_left_alone(preset: str, read: Read) -> Read:
    fields = set(read.fields)
    for place, names in LEFT_ALONE.get(preset, {}).items():
        if re.search(place, read.operation or read.url):
            fields -= set(names.split())
    return replace(read, fields=tuple(sorted(fields)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=HERE / "../../target/api-descriptions")
    parser.add_argument("presets", nargs="*", choices=SOURCES, help="all of them, if none is given")
    arguments = parser.parse_args()
    print("# Written by scripts/secret_reads/main.py. Columns: preset, [AWS operation and] URL, fields (* is all).")
    for preset in arguments.presets or SOURCES:
        for found in sorted(set(reads_of(SOURCES[preset], arguments.cache))):
            read = without_those_left_alone(preset, with_telling_path(found))
            if read.fields:
                print(preset, f"{read.operation} {read.url}".strip(), " ".join(read.fields), sep="\t")


if __name__ == "__main__":
    main()
