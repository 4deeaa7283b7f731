"""Whether a phrase in a form names something that a record holds, such as its reason or its site."""

from functools import lru_cache

from fhirqa.normalizer.linking.catalogue import Catalogue, Entry
from fhirqa.normalizer.linking.verify import Phrase, Verdict
from fhirqa.normalizer.text.words import words
from fhirqa.records.model.concept import Concept


@lru_cache(maxsize=4096)  # many records hold the same few concepts
def names_any(phrase: str, concepts: tuple[Concept, ...], domain: str) -> bool:
    links = Catalogue(Entry(concept, domain) for concept in concepts).link(Phrase(words(phrase)))
    return any(link.verdict >= Verdict.KIND for link in links)
