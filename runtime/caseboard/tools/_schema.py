"""JSON Schemas without references, since llama.cpp does not enforce what lies behind one."""

from typing import Any

import msgspec

Schema = dict[str, Any]


def schema_of(kind: Any) -> Schema:
    """Raises `TypeError` for a type that contains itself."""
    root = msgspec.json.schema(kind)
    definitions = root.pop("$defs", {})

    def inline(node: Schema, within: tuple[str, ...]) -> Schema:
        node = {key: value for key, value in node.items() if key not in ("title", "discriminator")}
        if reference := node.pop("$ref", None):
            name = reference.rpartition("/")[2]
            if name in within:
                raise TypeError(f"{name} contains itself")
            return inline(definitions[name], (*within, name)) | node
        if "properties" in node:
            node["properties"] = {k: inline(v, within) for k, v in node["properties"].items()}
        for key in node.keys() & {"items", "additionalProperties"}:
            node[key] = inline(node[key], within) if isinstance(node[key], dict) else node[key]
        for key in node.keys() & {"anyOf", "prefixItems"}:
            node[key] = [inline(each, within) for each in node[key]]
        return node

    return inline(root, ())
