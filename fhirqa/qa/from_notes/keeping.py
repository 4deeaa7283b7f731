"""What a store keeps of the notes. A chart that has none costs nothing, not even the extractor's import."""

from functools import cache, partial

import orjson

from fhirqa.normalizer.vocabulary.sources import DEFAULT_SOURCES, VocabularySources
from fhirqa.package_data import code_digest, digest
from fhirqa.records.kept import Derivation
from fhirqa.records.model.chart import EVERY_KIND, Chart, Kind

MENTIONS = "note mentions"
ECHO = "="  # starts a key that the notes have only where they repeat the name of a coded record
# A comment on a result is the laboratory's, and mostly not about the patient: "over 125: provisional diabetes".
NARRATED = EVERY_KIND - {Kind.OBSERVATION}

_MAKERS = (
    *(
        "notes/**/*.py",
        "notes/data/*",
        "qa/data/notes/questions.toml",
        "normalizer/text/*.py",
        "normalizer/data/**/*.t*",
    ),
    *("normalizer/vocabulary/*.py", "normalizer/linking/*.py"),
    *(f"qa/from_notes/{name}.py" for name in ("index", "keeping", "lexicon", "sought")),
)


@cache
def stamp(sources: VocabularySources) -> str:
    """Of the code, the rules and the vocabularies that decide what is extracted."""
    from fhirqa.normalizer.vocabulary.loading import identity_of

    return digest(code_digest(*_MAKERS).encode(), orjson.dumps(identity_of(sources)))


def note_derivations() -> list[Derivation]:
    """For `load_store`, so that the store keeps what its notes mention."""
    return [Derivation(MENTIONS, stamp(DEFAULT_SOURCES), _mentions), keys_derivation(DEFAULT_SOURCES)]


def keys_derivation(sources: VocabularySources) -> Derivation:
    return Derivation("note keys", stamp(sources), partial(packed_keys, sources=sources))


def _mentions(chart: Chart) -> bytes:
    if not chart.notes_on(NARRATED).notes:
        return b""
    from fhirqa.qa.from_notes.index import packed_mentions

    return packed_mentions(chart)


def packed_keys(chart: Chart, sources: VocabularySources) -> bytes:
    """A line for each word and concept in the chart's notes."""
    if not chart.notes_on(NARRATED).notes:
        return b""
    from fhirqa.qa.from_notes.index import chart_keys

    return "\n".join(sorted(chart_keys(chart, sources))).encode()
