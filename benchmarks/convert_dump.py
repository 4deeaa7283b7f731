"""Turns the paper's MongoDB dump into DSTU2 NDJSON: python -m benchmarks.convert_dump DUMP.tar.gz OUT.ndjson"""

import json
import sys
import tarfile
from pathlib import Path

import bson

# The server kept these beside each reference, for its own searches.
_SERVERS_OWN = {"referenceid", "external"}
# A date was stored as midnight where the server stood, which is west of Greenwich.
_FORMATS = {"date": "%Y-%m-%d", "year-month": "%Y-%m", "year": "%Y"}


def as_fhir(node):
    if isinstance(node, list):
        return [as_fhir(item) for item in node]
    if not isinstance(node, dict):
        return node
    if node.keys() == {"time", "precision"}:
        return node["time"].strftime(_FORMATS.get(node["precision"], "%Y-%m-%dT%H:%M:%SZ"))
    if "@context" in node:  # an extension, stored as JSON-LD
        ((name, about),) = node["@context"].items()
        return {"url": about["@id"], "value" + about["@type"][0].upper() + about["@type"][1:]: as_fhir(node[name])}
    dropped = _SERVERS_OWN | ({"type"} if "referenceid" in node else set())
    return {"id" if key == "_id" else key: as_fhir(value) for key, value in node.items() if key not in dropped}


def resources(dump):
    with tarfile.open(dump) as archive:
        for member in archive:
            if member.name.endswith(".bson"):
                documents = bson.decode_all(archive.extractfile(member).read())
                yield from (as_fhir(one) for one in documents if "resourceType" in one)


if __name__ == "__main__":
    lines = (json.dumps(resource, default=str) + "\n" for resource in resources(sys.argv[1]))
    Path(sys.argv[2]).write_text("".join(lines), encoding="utf-8")
