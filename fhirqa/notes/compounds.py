"""Names inside other things' names: a "hepatitis C RNA" is a test, and a "cancer center" no cancer."""

from functools import cache

from fhirqa.normalizer.vocabulary.compiled import Domain
from fhirqa.notes.ambiguity import RULES
from fhirqa.notes.senses import uncoded
from fhirqa.notes.terms import Found, TermFinder
from fhirqa.notes.tokens import HEAD, Tokens
from fhirqa.package_data import phrases

_FILLERS = frozenset(phrases(RULES["fillers"]))
_JOINTS = (" ", "-", "\n", "\r\n")


@cache
def heads() -> dict[str, dict[Domain, Domain | None]]:
    """For each last word of a compound and each domain of the name before it, the domain of the whole, if any."""
    found: dict[str, dict[Domain, Domain | None]] = {}
    for one in RULES["compounds"]:
        whole = Domain(one["is"]) if "is" in one else None
        for word in phrases(one["heads"]):
            found.setdefault(word, {}).update(dict.fromkeys(map(Domain, phrases(one["of"])), whole))
    return found


def with_compounds(tokens: Tokens, found: list[Found], terms: TermFinder, sentence_starts: list[int]) -> list[Found]:
    """The whole takes the place of the name. A vocabulary that replaces the default gains no concept by it."""
    if not (places := tokens.marked(HEAD)):
        return found
    by_last = {one.last: one for one in found}
    for head in places:
        inner = _name_before(tokens, head, by_last, sentence_starts)
        wholes = heads().get(tokens.parts[2 * head + 1].lower(), {})
        if not (inner and inner.sense and inner.sense.domain in wholes):
            continue
        if any(one.first <= head < one.last for one in found):  # "asthma skin prick test" has two terms
            continue
        del by_last[inner.last]
        if (domain := wholes[inner.sense.domain]) and terms.has_default:
            by_last.pop(head - 1, None)
            by_last[head] = Found(inner.first, head, uncoded(tokens.words(inner.first, head).lower(), domain))
    return list(by_last.values())


def _name_before(tokens: Tokens, head: int, by_last: dict[int, Found], sentence_starts: list[int]) -> Found | None:
    at = head - 1
    if at > 0 and at not in by_last and tokens.parts[2 * at + 1].lower() in _FILLERS:
        at -= 1
    joined = range(at + 1, head + 1)
    if at in by_last and all(tokens.parts[2 * one] in _JOINTS and one not in sentence_starts for one in joined):
        return by_last[at]
    return None
