"""What every reader of an API description gives, and how a reply's field is judged by its name."""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Read:
    """A call that passes with no card unless its preset says otherwise."""

    url: str
    # The reply's fields that may hold a credential.
    fields: tuple[str, ...]
    # AWS's `service:Operation`, for a call that is named in a header or the body and not by its path.
    operation: str = ""


@dataclass(frozen=True)
class Field:
    """A member of a type in a reply."""

    name: str
    # Whether its type can hold text at all, which a number, a boolean or an enum cannot.
    holds_text: bool
    # Whether the description itself marks it as sensitive.
    is_marked: bool = False


SECRET_ENDING = re.compile(
    r"(token|secret|password|passphrase|credential|psk|jwt|kubeconfig|connectionstring|connectionuri|deployhook"
    r"|webhookurl|protectionbypass|(api|access|private|secret|signing|shared|stream|auth|master|license"
    r"|signature|client)key|envvar|environmentvariable)s?(value|string|data)?$"
)
# A description also marks names, addresses and free text, so a mark counts only with one of these.
MARKED_ENDING = re.compile(r"(key|url|uri|auth|header|variable|env|authorization|code|pin)s?$")
# Positions in a listing, and guards against repeats or lost updates.
HARMLESS_TOKEN = re.compile(
    r"(next|page|pagination|continuation|sync|client|request|idempotency|change|lock|update|resume|forward|backward"
    r"|previous|prev|starting|start|revision|version|creation|creator|max|input|output|total|prompt|completion)\w*tokens?$"
)
# Some replies hold their secret under a plain name, such as `id` or `value`. The path tells then.
SECRET_PATH = re.compile(r"(key|keystring|token|secret|password|credential|kubeconfig|env|variable|var)s?(/x)?/?$")
WHOLE_REPLY = "*"


def with_telling_path(read: Read) -> Read:
    if read.fields or not SECRET_PATH.search(read.url.lower()):
        return read
    return Read(read.url, (WHOLE_REPLY,))


def may_hold_secret(field: Field) -> bool:
    name = re.sub(r"[^a-z]", "", field.name.lower())
    if not field.holds_text or HARMLESS_TOKEN.search(name):
        return False
    return bool(SECRET_ENDING.search(name) or (field.is_marked and MARKED_ENDING.search(name)))


def secret_fields[Type: Hashable](
    roots: Iterable[Type], members: Callable[[Type], tuple[Iterable[Field], Iterable[Type]]]
) -> tuple[str, ...]:
    """Walks a reply's types. `members` gives one type's fields and the types that it refers to."""
    pending = list(roots)
    seen = set(pending)
    names: set[str] = set()
    while pending:
        fields, referred = members(pending.pop())
        names.update(field.name for field in fields if may_hold_secret(field))
        for other in referred:
            if other not in seen:
                seen.add(other)
                pending.append(other)
    return tuple(sorted(names))


def example_url(base: str, template: str) -> str:
    """A URL that the template covers, with `x` for each variable."""
    return base.rstrip("/") + "/" + re.sub(r"\{[^}]*\}", "x", template).lstrip("/")
