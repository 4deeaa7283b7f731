"""Decides whether a concept is the thing that a phrase names, or a kind of it."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache

from fhirqa.normalizer.linking.profile import DRUG_DOMAINS, HARMLESS, OPTIONAL, SALTS, Profile, terms_of, without_salts
from fhirqa.normalizer.linking.specimens import BLOOD, is_same_specimen, is_usual, specimen_in
from fhirqa.normalizer.text.spelling import are_opposed
from fhirqa.normalizer.text.words import RULES, stem, word_set, words
from fhirqa.normalizer.vocabulary.terminology import Unit, terminology

RIVALS = [word_set(listing) for listing in RULES["rivals"].values()]
DRUG_RIVALS = [word_set(listing) for listing in RULES["drug_rivals"].values()]

MODIFIERS = word_set(RULES["verify"]["modifiers"]).union(*RIVALS)
# Words that narrow a thing or do something about it, and are no thing themselves.
CLINICAL_WORDS = MODIFIERS.union(
    word_set(RULES["verify"]["activities"]), *DRUG_RIVALS[:2], "12345", word_set("extended, delayed, release, pack")
)

_CHANGERS = {domain: word_set(listing) for domain, listing in RULES["verify"]["changers"].items()}
PRODUCTS = ("immunization", "allergy")  # these are often recorded by their class
_SIDES = word_set(RULES["rivals"]["side"])
_LETTERS = frozenset("abcde")
_PAST = word_set(RULES["verify"]["past"])
_VAGUE = word_set(RULES["verify"]["vague"])
SITES = word_set(RULES["rivals"]["site"])
_SAMPLING, _DETECTS = word_set(RULES["verify"]["sampling"]), word_set(RULES["verify"]["detects"])
_FOR_A_PATHOGEN = "pathogen test"
_MEASURED = word_set(RULES["verify"]["measured"])
_SUSCEPTIBILITY = word_set(RULES["verify"]["susceptibility"])
_OPTIONAL_IN = {domain: OPTIONAL | word_set(listing) for domain, listing in RULES["verify"]["optional_in"].items()}
_OPTIONAL_IN["medication"] = _OPTIONAL_IN["medication"].union(SALTS, *DRUG_RIVALS)
_OPTIONAL_IN["allergy"] = OPTIONAL | word_set("allergy")


class Verdict(IntEnum):
    """From least to most alike."""

    UNRELATED = 0
    DIFFERENT = 1  # alike in name, and known to be something else
    DOUBTFUL = 2  # it may be the thing, but the record does not say
    PAST = 3  # "history of" the thing
    CONTAINS = 4  # a combination that has it
    KIND = 5
    SAME = 6


@dataclass(frozen=True, slots=True)
class Phrase:
    """`words` must all be accounted for. `context` holds other words near by, which a name may use."""

    words: tuple[str, ...]
    context: frozenset[str] = frozenset()

    @property
    def all_words(self) -> frozenset[str]:
        return self.context.union(self.words)


@lru_cache(maxsize=4096)
def units_of(phrase: tuple[str, ...], domain: str) -> tuple[Unit, ...]:
    """What a record of this domain must have. Words that it may lack are left out."""
    known = terms_of(domain)
    optional = _OPTIONAL_IN.get(domain, OPTIONAL)
    if not known.named(phrase) and domain not in ("allergy", "device") and terminology().named(phrase):
        optional = OPTIONAL - _SAMPLING - {BLOOD}  # an HIV test is not HIV
    if not known.named(phrase):
        phrase = without_salts(phrase) if domain in DRUG_DOMAINS else phrase
        if known.named(needed := tuple(word for word in phrase if word not in optional)):
            phrase = needed
    units = known.units(phrase)
    return tuple([unit for unit in units if not optional.issuperset(unit.words)] or units)


def verify(phrase: Phrase, record: Profile, domain: str) -> Verdict:
    units = units_of(phrase.words, domain)
    asked = frozenset(phrase.words)
    if domain == "observation" and not record.own_terms and _is_care_of(asked, record):
        return Verdict.DOUBTFUL
    check = _verify_test if domain == "observation" else _verify_general
    verdict = check(phrase, units, record, domain)
    # A record that names no side may be either.
    if verdict < Verdict.DOUBTFUL and _SIDES & asked and _SIDES.isdisjoint(record.words) and asked - _SIDES:
        sideless = replace(phrase, words=tuple(word for word in phrase.words if word not in _SIDES))
        return Verdict.DOUBTFUL if verify(sideless, record, domain) >= Verdict.KIND else verdict
    if verdict > Verdict.DIFFERENT and (
        has_rival(asked, record, domain, loosely=verdict is Verdict.DOUBTFUL)
        or _is_changed(phrase, units, record, domain)
    ):
        return Verdict.DIFFERENT
    return verdict


def has_rival(asked: frozenset[str], record: Profile, domain: str, loosely: bool = True) -> bool:
    """Whether the record names the other side, type, number or form.

    Sites nest (a hip is in a leg), so they count only `loosely`, when nothing else ties the two together.
    """
    numbers = frozenset(word for word in asked | record.written if word[0].isdigit())
    groups = DRUG_RIVALS if domain == "medication" else [*RIVALS, numbers, _LETTERS] if loosely else RIVALS
    for group in groups:
        mine, theirs = asked & group, record.written & group
        if mine and theirs and not mine & record.words and (loosely or group != SITES):
            return True
    return False


def contradicts(phrase: Phrase, record: Profile, domain: str) -> bool:
    """Whether the two are opposed, or are known as two different terms."""
    known = terms_of(domain)
    asked = known.named(phrase.words)
    is_other = asked and record.own_terms and not record.unexplained and asked.isdisjoint(record.terms)
    is_wider = record.own_terms <= known.with_ancestors(asked)
    return bool(is_other and not is_wider) or rules_out(phrase, record, domain)


def rules_out(phrase: Phrase, record: Profile, domain: str) -> bool:
    """Whether the record has the other side, number or opposite, so that no teaching should join them."""
    is_unlike = _is_unlike(terms_of(domain).named(phrase.words), record, domain)
    is_opposite = are_opposed(phrase.words, record.written - phrase.all_words)
    return is_unlike or is_opposite or has_rival(frozenset(phrase.words), record, domain)


def known_apart(phrase: Phrase, record: Profile, domain: str) -> bool:
    """Whether the rules and terms know enough of both to say that they differ, however alike they sound."""
    units = units_of(phrase.words, domain)
    if has_rival(frozenset(phrase.words), record, domain) or _is_changed(phrase, units, record, domain):
        return True
    is_known = terminology().named(phrase.words) or all(
        unit.terms or CLINICAL_WORDS.issuperset(unit.words) for unit in units
    )
    return bool(is_known and record.own_terms and (domain == "medication" or record.unexplained <= CLINICAL_WORDS))


def _is_changed(phrase: Phrase, units: tuple[Unit, ...], record: Profile, domain: str) -> bool:
    known = terms_of(domain)
    changers = _CHANGERS.get(domain, frozenset()) & record.written
    asked_terms = frozenset().union(*(unit.terms for unit in units))
    if domain in DRUG_DOMAINS and _MEASURED.intersection(phrase.words) - record.written:
        return True
    if domain == "observation":
        changers &= record.core
        if _is_of_other_specimen(phrase, asked_terms, record) or _is_unasked_susceptibility(phrase, record):
            return True
    # The word belongs when the term is written with it: a "removal of appendix" is an appendectomy.
    kinds = {
        term for term in record.own_terms if domain != "observation" and asked_terms & known.with_ancestors([term])
    }
    return bool(changers - phrase.all_words - known.words_of(asked_terms | kinds))


def _is_of_other_specimen(phrase: Phrase, terms: frozenset[str], record: Profile) -> bool:
    if not record.specimen or (record.own_terms and terms & (record.terms - record.own_terms)):
        return False
    said = specimen_in(phrase.words)
    if said in ("", BLOOD):  # "white blood cells" names no specimen
        said = specimen_in(phrase.context) or (said if record.specimen != BLOOD and not terms else "")
    if said:
        return not is_same_specimen(said, record.specimen)
    if terms:
        return not is_usual(record.specimen, terms)
    return record.specimen != BLOOD and record.written.isdisjoint(_DETECTS)


def _is_unasked_susceptibility(phrase: Phrase, record: Profile) -> bool:
    return stem("susceptibility") in record.written and _SUSCEPTIBILITY.isdisjoint(phrase.all_words)


def is_substitute(phrase: Phrase, record: Profile, domain: str) -> bool:
    """Whether the record answers for the phrase in a chart that has nothing better, as NT-proBNP does for BNP."""
    known, units = terms_of(domain), units_of(phrase.words, domain)
    if domain == "observation" and not any(unit.terms for unit in units):
        # The usual specimen of a test that the terms do not know is the one that the chart has.
        return verify(phrase, replace(record, specimen=""), domain) is Verdict.SAME and not specimen_in(phrase.words)
    others = known.substitutes(units[0].terms) & record.terms if len(units) == 1 else ()
    return not has_rival(frozenset(phrase.words), record, domain, loosely=False) and any(
        verify(Phrase(words(other), phrase.context), record, domain) >= Verdict.KIND for other in others
    )


def _verify_test(phrase: Phrase, units: tuple[Unit, ...], record: Profile, domain: str) -> Verdict:
    asked = frozenset(phrase.words)
    named = [unit for unit in units if unit.terms & record.terms]
    others = [unit for unit in units if unit not in named]
    if not named and _detects(asked, record):
        return Verdict.KIND
    if stem("susceptibility") in record.written:
        return _verify_susceptibility(phrase, record)
    if not all(record.words.issuperset(unit.words) for unit in others):
        if _is_a_wider_test(units, record, domain):
            return Verdict.DOUBTFUL
        return Verdict.DIFFERENT if named or (asked - HARMLESS) & record.words else Verdict.UNRELATED
    if not named:
        return _verify_test_by_words(asked, units, record)
    if record.unexplained <= phrase.all_words:
        return Verdict.SAME if named[0].terms & record.own_terms else Verdict.KIND
    return Verdict.KIND if others or _FOR_A_PATHOGEN in record.terms else Verdict.DOUBTFUL


def _is_a_wider_test(units: tuple[Unit, ...], record: Profile, domain: str) -> bool:
    wider = terms_of(domain).parents(term for unit in units for term in unit.terms)
    return bool(record.own_terms) and record.own_terms <= wider and not record.unexplained


def _verify_test_by_words(asked: frozenset[str], units: tuple[Unit, ...], record: Profile) -> Verdict:
    """The record has all the phrase's words, and none of its terms."""
    is_term = len(units) == 1 and bool(units[0].terms)
    if is_term and record.own_terms and not record.unexplained:
        return Verdict.DIFFERENT
    if record.core - HARMLESS <= asked and record.core:
        return Verdict.SAME
    if is_term:
        return Verdict.DOUBTFUL
    if asked <= _VAGUE:
        return Verdict.UNRELATED
    is_much_of_it = len(asked) > 1 or 3 * len(asked & record.core) >= len(record.core - HARMLESS)
    return Verdict.KIND if is_much_of_it else Verdict.DOUBTFUL


def _verify_susceptibility(phrase: Phrase, record: Profile) -> Verdict:
    """It goes by its drug's names."""
    drugs, asked = terms_of("medication"), frozenset(phrase.words) - _SUSCEPTIBILITY - HARMLESS
    if not asked:
        return Verdict.KIND if _SUSCEPTIBILITY.intersection(phrase.words) else Verdict.UNRELATED
    own = record.core - _SUSCEPTIBILITY
    if asked == own or drugs.named(asked) & drugs.named(own):
        return Verdict.SAME
    return Verdict.KIND if drugs.named(asked) & drugs.with_ancestors(drugs.named(own)) else Verdict.UNRELATED


def _is_care_of(asked: frozenset[str], record: Profile) -> bool:
    """Whether a flowsheet's row is about the line or tube that the phrase names, such as its dressing."""
    devices = terms_of("device")
    return any(name < record.core for name in devices.names_of(devices.named(asked)))


def _detects(asked: frozenset[str], record: Profile) -> bool:
    """Whether the record is a test for the infection that the phrase names, as in "flu swab"."""
    diseases = terms_of("condition")
    germ = diseases.named(asked - _SAMPLING)
    if "infection" not in diseases.with_ancestors(germ) or record.written.isdisjoint(_DETECTS):
        return False
    return any(name - word_set("infection, disease") <= record.written for name in diseases.names_of(germ))


def _verify_general(phrase: Phrase, units: tuple[Unit, ...], record: Profile, domain: str) -> Verdict:
    asked = frozenset(phrase.words)
    asked_terms = frozenset().union(*(unit.terms for unit in units))
    is_same = _has_the_same_words(asked, units, record)
    if not (is_same or _accounts_for(units, record)):
        return _verify_other_thing(asked, asked_terms, units, record, domain)
    if domain == "condition" and _PAST & record.core - phrase.all_words:
        return Verdict.PAST
    is_named = bool(record.own_terms) and record.own_terms <= asked_terms
    if is_same or (is_named and record.unexplained <= phrase.all_words):
        return Verdict.SAME
    return Verdict.CONTAINS if domain == "medication" and _is_combination(record, units) else Verdict.KIND


def _bare_core(record: Profile) -> frozenset[str]:
    return record.core - OPTIONAL - _PAST


def _has_the_same_words(asked: frozenset[str], units: tuple[Unit, ...], record: Profile) -> bool:
    """But for those that either may lack."""
    core = _bare_core(record)
    return record.core == asked or (
        bool(core) and core <= asked and all(record.core.issuperset(unit.words) for unit in units)
    )


def _accounts_for(units: tuple[Unit, ...], record: Profile) -> bool:
    """Whether the record is some part of the phrase, and at least mentions every other."""
    return any(_is_own(unit, record) for unit in units) and all(
        _is_own(unit, record) or unit.terms & record.cause_terms or record.words.issuperset(unit.words)
        for unit in units
    )


def _is_own(unit: Unit, record: Profile) -> bool:
    if unit.terms & record.terms:
        return True
    # One word that is a term but not the record's is there in another sense: a salt, an adjective.
    other_sense = unit.terms & record.unlike or (unit.terms and len(unit.words) == 1)
    return not other_sense and record.words.issuperset(unit.words) and record.cause_words.isdisjoint(unit.words)


def _verify_other_thing(
    asked: frozenset[str], asked_terms: frozenset[str], units: tuple[Unit, ...], record: Profile, domain: str
) -> Verdict:
    """The record does not say that it is the thing, though it may leave that open."""
    known = terms_of(domain)
    if _is_unlike(asked_terms, record, domain):
        return Verdict.DIFFERENT
    if all(unit.terms & record.cause_terms or record.cause_words.issuperset(unit.words) for unit in units):
        return Verdict.DOUBTFUL
    # A name that counts only on its own, such as "zoster", may still be meant inside a longer one.
    if (
        len(units) == 1
        and domain == "condition"
        and any(name <= record.written for name in known.names_of(asked_terms))
    ):
        return Verdict.DOUBTFUL
    parents = known.parents(asked_terms)
    if _is_wider(asked, parents, record, domain):
        return Verdict.DOUBTFUL
    siblings = parents & known.parents(record.own_terms) if domain != "condition" else frozenset()
    return Verdict.DIFFERENT if siblings or (asked - OPTIONAL) & record.words else Verdict.UNRELATED


def _is_unlike(asked_terms: frozenset[str], record: Profile, domain: str) -> bool:
    """Whether the terms list the two as look-alikes."""
    unlike = terms_of(domain).unlike
    return bool(asked_terms & record.unlike) or any(unlike[term] & record.terms for term in asked_terms)


def _is_wider(asked: frozenset[str], parents: frozenset[str], record: Profile, domain: str) -> bool:
    """A "fracture of wrist" may be the left one, and a "COVID-19 vaccine" any maker's."""
    if (core := _bare_core(record)) and core < asked and domain != "encounter":
        return True
    if not record.own_terms:
        return False
    if domain in PRODUCTS:
        return record.own_terms <= terms_of(domain).with_ancestors(parents)
    return record.own_terms <= parents and record.unexplained <= _OPTIONAL_IN.get(domain, OPTIONAL)


def _is_combination(record: Profile, units: tuple[Unit, ...]) -> bool:
    """Whether the phrase names an ingredient of the drug, rather than the drug or its class."""
    named = sum(record.core.issuperset(words(term)) for unit in units for term in unit.terms)
    return record.ingredients > 1 and 0 < named < record.ingredients
