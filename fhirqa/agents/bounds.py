"""Keeps a reply small enough for a model's context, and says what was left out of it."""

from typing import Any

import orjson

LARGEST_REPLY = 32_000  # bytes of JSON
_MOST_ITEMS, _LONGEST_TEXT = 50, 4_000


def bounded(reply: dict[str, Any]) -> dict[str, Any]:
    """Lists and texts are cut until it fits. `omitted` counts the items or characters that each lost."""
    most_items, longest = _MOST_ITEMS, _LONGEST_TEXT
    while most_items:
        omitted: dict[str, int] = {}
        kept: dict[str, Any] = _cut(reply, "", most_items, longest, omitted)
        kept |= {"omitted": omitted} if omitted else {}
        if len(orjson.dumps(kept)) <= LARGEST_REPLY:
            return kept
        most_items, longest = most_items * 2 // 3, max(longest * 2 // 3, 200)
    return {"omitted": {"": len(reply)}}


def _cut(value: Any, path: str, most_items: int, longest: int, omitted: dict[str, int]) -> Any:
    if isinstance(value, dict):
        return {key: _cut(own, f"{path}.{key}".lstrip("."), most_items, longest, omitted) for key, own in value.items()}
    if not isinstance(value, str | list | tuple):
        return value
    limit = longest if isinstance(value, str) else most_items
    if len(value) > limit:
        omitted[path] = omitted.get(path, 0) + len(value) - limit
    if isinstance(value, str):
        return value if len(value) <= limit else value[:limit] + "…"
    return [_cut(one, f"{path}[]", most_items, longest, omitted) for one in value[:limit]]
