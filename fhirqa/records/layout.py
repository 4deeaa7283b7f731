"""The table of where each resource type keeps its facts, and the walk along its paths."""

from collections.abc import Iterable
from typing import Any

from fhirqa.package_data import read_toml

TABLE = read_toml("records/data/resources.toml")
Layout = dict[str, list[str]]


def _layouts() -> dict[str, Layout]:
    layouts = {}
    for name, own in TABLE["types"].items():
        layout = TABLE["common"] | own
        for statuses in ("void", "active", "ended"):
            layout[statuses] = layout[statuses] + own.get(f"also_{statuses}", [])
        layouts |= dict.fromkeys([name, *own.get("aliases", [])], layout)
    return layouts


LAYOUTS = _layouts()


def walk(node: Any, paths: Iterable[str]) -> list[Any]:
    """Everything at these dotted paths, in order, with lists flattened."""
    found: list[Any] = []
    for path in paths:
        level = [node]
        for key in path.split(".") if path else ():
            children = [item[key] for item in level if isinstance(item, dict) and key in item]
            level = [item for child in children for item in (child if isinstance(child, list) else [child])]
            if not level:
                break
        found.extend(item for item in level if item is not None and item != "")
    return found


def strings(node: Any, *paths: str) -> list[str]:
    """The text at these paths. Exports sometimes write codes and ids as numbers."""
    return [str(item) for item in walk(node, paths) if type(item) in (str, int)]
