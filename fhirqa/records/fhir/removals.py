"""The copies that leave a chart: deleted, or moved to another patient by a later version."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import orjson

from fhirqa.records.fhir.entries import UNIQUE_LENGTH, Entry
from fhirqa.records.fhir.layout import layout_of, walk
from fhirqa.records.fhir.versions import is_later

Held = tuple[Entry, str]  # with its patient


def deleted(notices: Iterable[Entry], held: Iterable[Held]) -> Iterator[Entry]:
    """A deletion applies in any order of loading, unless `meta` shows that the record was restored since."""
    copies: dict[str, list[Held]] = defaultdict(list)
    for entry, patient in held:
        copies[entry.reference].append((entry, patient))
    for entry in notices:
        base = entry.load()["base"]
        named = [one for one in copies[target_of_deletion(entry)] if not base or one[0].base in ("", base)]
        # Where several patients have a record with this id, the deletion's own file says whose is meant.
        near = {patient for copy, patient in named if copy.origin == entry.origin}
        for copy, patient in named:
            if (not near or patient in near) and not is_later(copy.stamp, entry.stamp):
                yield copy


def target_of_deletion(entry: Entry) -> str:
    return "{type}/{target}".format(**entry.load())


def moved(held: Iterable[Held]) -> Iterator[Entry]:
    """Of copies whose ids several patients share, those that a later version gives to another patient."""
    records: dict[object, list[Held]] = defaultdict(list)
    for entry, patient in held:
        is_unique = len(entry.id) >= UNIQUE_LENGTH or entry.base
        records[entry.reference, entry.base, b"" if is_unique else _fact(entry)].append((entry, patient))
    for copies in records.values():
        for old, patient in copies:
            if any(other != patient and _follows(new, old) for new, other in copies):
                yield old


def _fact(entry: Entry) -> bytes:
    resource = entry.load()
    layout = layout_of(resource)
    stated = walk(resource, [*layout.get("concept", ["type"]), *layout.get("time", []), "valueQuantity"])
    return orjson.dumps(stated, option=orjson.OPT_SORT_KEYS)


def _follows(new: Entry, old: Entry) -> bool:
    is_unique = len(new.id) >= UNIQUE_LENGTH
    numbers = [one.stamp.partition(" ")[2] for one in (new, old)]
    if not is_unique and numbers[0] and numbers[0] == numbers[1]:  # two first versions are two records
        return False
    if is_later(new.stamp, old.stamp) or is_later(old.stamp, new.stamp):
        return is_later(new.stamp, old.stamp)
    # With no version to go by, a store takes the later load, if more than a name shows that it is the same record.
    return new.delivery > old.delivery and (is_unique or len(orjson.loads(_fact(new))) > 1)
