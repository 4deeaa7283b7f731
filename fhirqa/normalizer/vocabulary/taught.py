"""The names that a site's questions gave its own codes, as a vocabulary."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from fhirqa.errors import DataError
from fhirqa.normalizer.text.wordforms import RULES
from fhirqa.normalizer.text.words import words
from fhirqa.normalizer.vocabulary.compiled import Domain, Sense
from fhirqa.normalizer.vocabulary.terminology import terminology

if TYPE_CHECKING:
    from fhirqa.normalizer.saved_terms import SavedTerms


def taught_senses(path: Path) -> list[Sense]:
    """From the terms of a trained model. Visits and persons are no concepts of notes."""
    if not (terms := _read_terms(path)):
        return []
    taught, senses = _phrases_by_code(terms.pairs), []
    for code, (_, (entry, *_)) in terms.concepts.items():
        names, domain = entry.concept.names, RULES["taught"].get(entry.domain)
        if domain and (own := [phrase for phrase in taught[code] if not _is_wider(phrase, names)]):
            system, _, number = code.partition("|")
            senses.append(Sense(system, number, Domain(domain), tuple(dict.fromkeys((*names, *own)))))
    return senses


def _read_terms(path: Path) -> "SavedTerms | None":
    from fhirqa.files.schemas import conforming
    from fhirqa.normalizer.saved_terms import TermsOfModel

    try:
        return conforming(TermsOfModel, orjson.loads(path.read_bytes()), f"{path} is damaged").terms
    except OSError as error:
        raise DataError(f"{path.parent} is not a model folder: {path.name} cannot be read ({error.strerror})") from None
    except orjson.JSONDecodeError:
        raise DataError(f"{path} is damaged, or is not a model; `qa train` makes one") from None


def _phrases_by_code(pairs: list[tuple[str, str]]) -> dict[str, list[str]]:
    """A phrase that was given to several codes names none."""
    codes_of: dict[str, set[str]] = defaultdict(set)
    for phrase, code in pairs:
        codes_of[phrase].add(code)
    taught: dict[str, list[str]] = defaultdict(list)
    for phrase, codes in sorted(codes_of.items()):
        taught[min(codes)] += [phrase] * (len(codes) == 1)
    return taught


def _is_wider(phrase: str, names: tuple[str, ...]) -> bool:
    """ "Cancer" meant one patient's breast cancer. In another's note it does not."""
    known = terminology()
    own = frozenset().union(*(unit.terms for name in names for unit in known.units(words(name))))
    named = known.named(words(phrase))
    return named.isdisjoint(own) and bool(named & (known.classes | known.with_ancestors(own)))
