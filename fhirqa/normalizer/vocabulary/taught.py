"""The names that a site's questions gave its own codes, as a vocabulary."""

from collections import defaultdict
from pathlib import Path

import orjson

from fhirqa.errors import DataError
from fhirqa.normalizer.text.wordforms import RULES
from fhirqa.normalizer.text.words import words
from fhirqa.normalizer.vocabulary.compiled import Domain, Sense
from fhirqa.normalizer.vocabulary.terminology import terminology


def taught_senses(path: Path) -> list[Sense]:
    """From `terms.pairs` and `terms.concepts` of a trained model. Visits and persons are no concepts of notes."""
    try:
        terms = orjson.loads(path.read_bytes())["terms"] or {"pairs": [], "concepts": {}}
        codes_of: dict[str, set[str]] = defaultdict(set)
        for phrase, code in terms["pairs"]:
            codes_of[phrase].add(code)
        taught: dict[str, list[str]] = defaultdict(list)
        for phrase, codes in sorted(codes_of.items()):
            taught[min(codes)] += [phrase] * (len(codes) == 1)
        senses = []
        for code, (_, entry, *_) in terms["concepts"].items():
            names, domain = entry["concept"]["names"], RULES["taught"].get(entry["domain"])
            if domain and (own := [phrase for phrase in taught[code] if not _is_wider(phrase, names)]):
                system, _, number = code.partition("|")
                senses.append(Sense(system, number, Domain(domain), tuple(dict.fromkeys((*names, *own)))))
        return senses
    except OSError as error:
        raise DataError(f"{path.parent} is not a model folder: {path.name} cannot be read ({error.strerror})") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DataError(f"{path} is damaged, or is not a model; `qa train` makes one") from None


def _is_wider(phrase: str, names: list[str]) -> bool:
    """ "Cancer" meant one patient's breast cancer. In another's note it does not."""
    known = terminology()
    own = frozenset().union(*(unit.terms for name in names for unit in known.units(words(name))))
    named = known.named(words(phrase))
    return named.isdisjoint(own) and bool(named & (known.classes | known.with_ancestors(own)))
