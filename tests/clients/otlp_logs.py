"""Decodes a folder of OTLP requests with the official definitions, and prints each log record as a line of JSON.

It fails on a field that the definitions lack, and on a head whose signature is wrong by docs/export.md.
"""

import json
import sys
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import SeverityNumber


def plain(value):
    kind = value.WhichOneof("value")
    return [plain(each) for each in value.array_value.values] if kind == "array_value" else getattr(value, kind)


def as_dict(attributes):
    found = {each.key: plain(each.value) for each in attributes}
    assert len(found) == len(attributes), "a key is repeated"
    return found


def check_head(record):
    count, link = record["garita.head"].split(":")
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(record["garita.head.public_key"]))
    message = b"garita-audit" + int(count).to_bytes(8) + bytes.fromhex(link) + b"\1"
    key.verify(bytes.fromhex(record["garita.head.signature"]), message)


for file in sorted(Path(sys.argv[1]).iterdir()):
    request = ExportLogsServiceRequest.FromString(file.read_bytes())
    size = request.ByteSize()
    request.DiscardUnknownFields()
    assert request.ByteSize() == size
    [resource_logs] = request.resource_logs
    [scope_logs] = resource_logs.scope_logs
    for each in scope_logs.log_records:
        assert SeverityNumber.Name(each.severity_number) == f"SEVERITY_NUMBER_{each.severity_text}"
        record = as_dict(resource_logs.resource.attributes) | as_dict(each.attributes)
        record |= {"event": each.event_name, "body": plain(each.body), "severity": each.severity_text}
        assert record["event.name"] == each.event_name
        record["seconds"] = each.time_unix_nano // 10**9
        if each.event_name == "garita.head":
            check_head(record)
        print(json.dumps(record))
