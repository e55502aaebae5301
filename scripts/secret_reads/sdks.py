"""Reads the SDKs that services generate from an OpenAPI description which they publish in no package."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from reads import Field, Read, example_url, secret_fields

type Members = tuple[list[Field], list[str]]


def reads_of_python_sdk(files: dict[str, bytes], base: str) -> Iterator[Read]:
    """For Stainless's SDKs. A type is known as `module:Name`, since many modules use the same names."""
    modules = {name.removesuffix(".py").replace("/", "."): ast.parse(source) for name, source in files.items()}
    types: dict[str, Members] = {}
    for module, tree in modules.items():
        types.update(python_types(module, tree))
    for module, tree in modules.items():
        for call in ast.walk(tree):
            if isinstance(call, ast.Call) and (path := path_of_get(call)):
                replies = [word.value for word in call.keywords if word.arg in ("cast_to", "model")]
                roots = [name for reply in replies for name in names_in(module, reply)]
                yield Read(example_url(base, path), secret_fields(roots, lambda name: types.get(name, ([], []))))


def path_of_get(call: ast.Call) -> str | None:
    if not isinstance(call.func, ast.Attribute) or call.func.attr not in ("_get", "_get_api_list") or not call.args:
        return None
    path = re.search(r"""['"](/[^'"]*)""", ast.unparse(call.args[0]))
    return path[1] if path else None


def python_types(module: str, tree: ast.Module) -> Iterator[tuple[str, Members]]:
    module_name = module.removesuffix(".__init__")
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and node.level:
            source = ".".join([*module.split(".")[: -node.level], *filter(None, [node.module])])
            for alias in node.names:
                yield f"{module_name}:{alias.asname or alias.name}", ([], [f"{source}:{alias.name}"])
        elif isinstance(node, ast.AnnAssign) and node.value:
            yield f"{module_name}:{ast.unparse(node.target)}", ([], names_in(module, node.value))
        elif isinstance(node, ast.ClassDef):
            members = [member for member in node.body if isinstance(member, ast.AnnAssign)]
            inner = [*node.bases, *(member.annotation for member in members)]
            referred = [name for part in inner for name in names_in(module, part)]
            yield f"{module_name}:{node.name}", ([python_field(member) for member in members], referred)


def python_field(member: ast.AnnAssign) -> Field:
    alias = re.search(r"alias='([^']+)'", ast.unparse(member))
    holds_text = bool(re.search(r"\b(str|object)\b", ast.unparse(member.annotation)))
    return Field(alias[1] if alias else ast.unparse(member.target), holds_text)


def names_in(module: str, expression: ast.expr) -> list[str]:
    return [f"{module}:{node.id}" for node in ast.walk(expression) if isinstance(node, ast.Name)]


def reads_of_typescript_sdk(files: dict[str, bytes], base: str) -> Iterator[Read]:
    """For Speakeasy's SDKs, whose type names are unique."""
    types: defaultdict[str, Members] = defaultdict(lambda: ([], []))
    sources = [re.sub(r"/\*\*.*?\*/", "", source.decode(), flags=re.DOTALL) for source in files.values()]
    for source in sources:
        for name, body in re.findall(r"^export type (\w+) =(.*?);\n\n", source, re.DOTALL | re.MULTILINE):
            members = re.findall(r'^  "?([\w-]+)"?\??:(.*?);$', body, re.DOTALL | re.MULTILINE)
            # A deploy hook's secret is a member with a plain name, `url`.
            fields = [Field(own, "string" in kind or own == "deployHooks") for own, kind in members]
            types[name] = (fields, re.findall(r"\b[A-Z]\w+", body))
    for source in sources:
        path = re.search(r'pathToFunc\(\s*"([^"]+)"', source)
        reply = re.search(r"Result<(.*?)\| VercelError", source, re.DOTALL)
        if path and reply and 'method: "GET"' in source:
            roots = re.findall(r"\b[A-Z]\w+", reply[1])
            yield Read(example_url(base, path[1]), secret_fields(roots, types.__getitem__))
