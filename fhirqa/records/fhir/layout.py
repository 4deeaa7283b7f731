"""The table of where each resource type keeps its facts, and the walk along its paths."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from fhirqa.package_data import read_toml

TABLE = read_toml("records/data/resources.toml")
Layout = dict[str, Any]
_STATUS_GROUPS = ("void", "active", "ended")


def _layout(own: Layout) -> Layout:
    layout: Layout = TABLE["common"] | own
    # A type's own reading of a status replaces the common one.
    moved = {group: own.get(f"also_{group}", []) for group in _STATUS_GROUPS}
    for group in _STATUS_GROUPS:
        common = [status for status in layout[group] if not any(status in listed for listed in moved.values())]
        layout[group] = common + moved[group]
    if "part" in own:
        layout["part"] = _layout(own["part"])
    return layout


LAYOUTS = {alias: _layout(own) for name, own in TABLE["types"].items() for alias in [name, *own.get("aliases", [])]}


def layout_of(resource: Any) -> Layout:
    """Empty for a type that states no facts."""
    return LAYOUTS.get(str(resource.get("resourceType")), {})


@lru_cache(maxsize=1024)
def paths_present(resource_type: str, keys: tuple[str, ...]) -> dict[str, list[str]]:
    """Each field's paths that lead somewhere in a resource with these keys. Most lead nowhere."""
    fields = ((field, paths) for field, paths in LAYOUTS[resource_type].items() if isinstance(paths, list))
    present = {field: [path for path in paths if not path or path.partition(".")[0] in keys] for field, paths in fields}
    return {field: paths for field, paths in present.items() if paths}


@lru_cache(maxsize=1024)
def elements_read(resource_type: str, keys: tuple[str, ...], fields: tuple[str, ...]) -> tuple[str, ...]:
    """Those of a resource's keys from which these fields are read."""
    paths = paths_present(resource_type, keys)
    elements = {path.partition(".")[0] for field in fields for path in paths.get(field, ())}
    return keys if "" in elements else tuple(sorted(elements))


def walk(node: Any, paths: Iterable[str]) -> list[Any]:
    """Everything at these dotted paths, in order, with lists flattened."""
    found: list[Any] = []
    if not isinstance(node, dict):
        return [node for path in paths if not path and node is not None and node != ""]
    for path in paths:
        key, _, rest = path.partition(".")
        if not path:
            found.append(node)
        elif (child := node.get(key)) is None:
            continue
        elif isinstance(child, list):
            for item in child:
                found += walk(item, (rest,))
        elif rest:
            found += walk(child, (rest,))
        elif child != "":
            found.append(child)
    return found


def strings(node: Any, *paths: str) -> list[str]:
    """The text at these paths. Exports sometimes write codes and ids as numbers."""
    found = walk(node, paths)
    return found and [str(item) for item in found if type(item) in (str, int)]
