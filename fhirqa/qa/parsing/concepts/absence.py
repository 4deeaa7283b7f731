"""When nothing in the chart is the concept: is it safe to say that there is no record?"""

from collections.abc import Sequence
from functools import lru_cache

from fhirqa.normalizer.linking.catalogue import Catalogue, Entry, Link
from fhirqa.normalizer.linking.likeness import Likeness
from fhirqa.normalizer.linking.profile import DRUG_DOMAINS, OPTIONAL, without_salts
from fhirqa.normalizer.linking.understanding import is_understood, near_spellings
from fhirqa.normalizer.linking.verify import CLINICAL_WORDS, MODIFIERS, Phrase, Verdict, known_apart
from fhirqa.normalizer.models.encoder import Encoder
from fhirqa.normalizer.text.words import STOP, TOKEN, fold, stem, words
from fhirqa.normalizer.vocabulary.sources import DEFAULT_SOURCES
from fhirqa.normalizer.vocabulary.terminology import Unit, terminology
from fhirqa.package_data import phrases, read_toml
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.parsing.concepts.linking import allowed, files_naming, homes, in_doubt, kind_of, may_be
from fhirqa.qa.parsing.concepts.mentions import NamedThing, is_known
from fhirqa.qa.parsing.wording import has_word
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import Kind

_RELATED = read_toml("qa/data/related.toml")
_DOUBT_FROM, _DOUBT_OF_A_TERM_FROM = 0.5, 0.75
_JOINTS = {"and", "or", "with", "on", "for"}
_CAUSES = {"due", "secondary", "associated"}
_LONGEST_ABBREVIATION = 4


def not_understood(texts: Sequence[str]) -> Abstention:
    quoted = ", ".join(f'"{text}"' for text in dict.fromkeys(texts))
    advice = "Leave that out, or say it in other words"
    return Abstention(
        Status.UNSUPPORTED, f"Not understood: {quoted}. An answer that ignored it could be wrong. {advice}."
    )


def is_a_term(thing: NamedThing) -> bool:
    own = thing.phrase.words
    return bool(terminology().named(own) or terminology("medication").named(without_salts(own)))


def check_absence(
    thing: NamedThing,
    links: Sequence[Link],
    catalogue: Catalogue,
    likeness: Likeness,
    encoder: Encoder,
    ruled_out: frozenset[str] = frozenset(),
) -> None:
    """Abstains unless the phrase names one clinical thing and no record may be that thing.

    `ruled_out` names the concepts that a site has said it is not.
    """
    phrase = thing.phrase
    if (
        thing.role == "test"
        and files_naming(phrase.words) == {"condition"}
        and has_word(" ".join(thing.context), "testing")
    ):
        text = f'Not understood: which test is meant by being screened or tested for "{thing.typed}". Name the test.'
        raise Abstention(Status.UNSUPPORTED, text)
    if not is_understood(phrase.words, catalogue.sources or DEFAULT_SOURCES):
        _check_clinical(thing, catalogue, encoder)
        _check_one_name(thing, catalogue)
    judged = {link.entry for link in links if link.verdict >= Verdict.PAST}
    entries = [one for one in _where_it_could_be(thing, catalogue, ruled_out) if one not in judged]
    doubts = (
        _linked_in_doubt(thing, [one for one in links if one.entry.concept.name not in ruled_out])
        or [one for one in _bearing_on(phrase, catalogue, "panels") if one.concept.name not in ruled_out]
        or _unplaced(phrase, entries, encoder)
        or _alike(thing, entries, likeness, encoder)
    )
    if doubts:
        raise in_doubt(thing.typed, [entry.concept for entry in doubts])


def _where_it_could_be(thing: NamedThing, catalogue: Catalogue, ruled_out: frozenset[str]) -> list[Entry]:
    kinds = {kind for kind in Kind if kind is not Kind.PERSON and may_be(kind, thing)}
    entries = (one for one in catalogue.entries if one.group in kinds and not one.is_category)
    return [one for one in entries if one.concept.name not in ruled_out]


def _linked_in_doubt(thing: NamedThing, links: list[Link]) -> list[Entry]:
    fitting = allowed(links, thing)
    doubtful = [link.entry for link in fitting if link.verdict is Verdict.DOUBTFUL and not link.entry.is_category]
    return doubtful or [link.entry for link in links if link.verdict >= Verdict.PAST and _may_be_clipped(thing, link)]


def _may_be_clipped(thing: NamedThing, link: Link) -> bool:
    """ "Her last tetanus" is more likely the vaccine than the disease."""
    return kind_of(link) is Kind.IMMUNIZATION and "last" in thing.context and not thing.cue_roles


def _bearing_on(phrase: Phrase, catalogue: Catalogue, table: str) -> list[Entry]:
    asked = terminology().named(phrase.words)
    tests = (
        test
        for terms, listing in _RELATED[table].items()
        if asked.intersection(phrases(terms))
        for test in phrases(listing)
    )
    links = (link for test in tests for link in catalogue.link(Phrase(words(test))))
    return [link.entry for link in links if link.verdict is Verdict.SAME and kind_of(link) is Kind.OBSERVATION]


def _check_clinical(thing: NamedThing, catalogue: Catalogue, encoder: Encoder) -> None:
    """An unknown word may stand for anything, and everyday words may be part of the question."""
    sources = catalogue.sources or DEFAULT_SOURCES
    if unknown := [one for one in thing.tokens if not (is_known(one, catalogue) or is_understood(words(one), sources))]:
        near = [word for one in unknown[:1] if not encoder.is_common(one) for word in near_spellings(one, sources)]
        hint = f"Did you mean {' or '.join(near)}?" if near else "Try another name for it."
        raise Abstention(Status.UNSUPPORTED, f'Not understood: "{thing.typed}" is not a known term. {hint}')
    has_term = any(unit.terms for unit in terminology().units(thing.phrase.words))
    is_clinical = has_term or any(cue.firm for cue in thing.cues) or not CLINICAL_WORDS.isdisjoint(thing.phrase.words)
    if not is_clinical and all(map(encoder.is_common, thing.tokens)):
        raise not_understood([thing.typed])


def _check_one_name(thing: NamedThing, catalogue: Catalogue) -> None:
    """Where part of the phrase is in the chart, the rest may narrow it ("walnut IgE") or ask something else of it."""
    units = [unit for unit in terminology().units(thing.phrase.words) if not OPTIONAL.issuperset(unit.words)]
    things = [unit for unit in units if not CLINICAL_WORDS.issuperset(unit.words)]
    in_chart = [
        unit for unit in things if any(link.verdict >= Verdict.PAST for link in catalogue.link(Phrase(unit.words)))
    ]
    has_cause = not _CAUSES.isdisjoint(thing.tokens) and things
    if len(units) < 2 or not in_chart or (has_cause and things[0] not in in_chart) or "ige" in thing.phrase.words:
        return
    known = next((unit for unit in in_chart if unit.terms), in_chart[0])
    if _names_a_second_thing(known, things) or not _only_narrows(known, units, thing, catalogue):
        raise not_understood([thing.typed])


def _names_a_second_thing(known: Unit, things: list[Unit]) -> bool:
    """Another of the same sort, a visit beside a test, or a last word that no term has."""
    files = files_naming(known.words)
    is_same_sort = any(files_naming(unit.words) & files for unit in things if unit is not known)
    is_at_a_visit = "observation" in files and any("encounter" in files_naming(unit.words) for unit in things)
    return is_same_sort or is_at_a_visit or (things[-1] is not known and not things[-1].terms)


def _only_narrows(known: Unit, units: list[Unit], thing: NamedThing, catalogue: Catalogue) -> bool:
    """Whether the other words make a compound name of it, as a quantity or an unknown word does not."""
    files = files_naming(known.words)
    if files == {"observation"} and any(unit.words[0].isdigit() or "foot" in unit.words for unit in units):
        return False
    if "condition" not in files and not all(is_known(token, catalogue) for token in thing.tokens if token not in STOP):
        return False
    are_modifiers = all(unit is known or MODIFIERS.issuperset(unit.words) for unit in units)
    return (are_modifiers and "observation" not in files) or _JOINTS.isdisjoint(thing.tokens)


def _unplaced(phrase: Phrase, entries: list[Entry], encoder: Encoder) -> list[Entry]:
    """Records with no name to go by, and drugs of unknown class where a class is asked about."""
    at_home = [
        entry
        for entry in entries
        if not entry.profile.own_terms and (not homes(phrase) or Kind(entry.group) in homes(phrase))
    ]
    drugs = terminology("medication")
    is_class = bool(drugs.named(phrase.words) & drugs.classes)
    is_surgery = terminology("procedure").named(phrase.words) == {"surgery"}
    return [
        entry
        for entry in at_home
        if not entry.concept.names
        or (is_surgery and entry.group == Kind.PROCEDURE)
        or (is_class and entry.domain in DRUG_DOMAINS and _may_name_a_drug(entry, encoder))
    ]


def _may_name_a_drug(entry: Entry, encoder: Encoder) -> bool:
    """ "Gastric flush" does not."""
    own = (word for word in TOKEN.findall(fold(entry.concept.name)) if len(word) > _LONGEST_ABBREVIATION)
    return any(
        word.isalpha() and not encoder.is_common(word) and stem(word) not in terminology().vocabulary for word in own
    )


def _alike(thing: NamedThing, entries: list[Entry], likeness: Likeness, encoder: Encoder) -> list[Entry]:
    """Records that may be the same thing in other words."""
    entries = [one for one in entries if one.concept.names and not _is_known_apart(thing.phrase, one)]
    # The terms already hold most other names of what they know.
    least = _DOUBT_OF_A_TERM_FROM if files_naming(thing.phrase.words) else _DOUBT_FROM
    alike = likeness.reaching(least, " ".join(thing.tokens), [entry.concept.name for entry in entries], encoder)
    return [entry for entry in entries if entry.concept.name in alike]


@lru_cache(maxsize=1 << 14)
def _is_known_apart(phrase: Phrase, entry: Entry) -> bool:
    return known_apart(phrase, entry.profile, entry.domain)


def caveat(thing: NamedThing, catalogue: Catalogue) -> str:
    if signs := _bearing_on(thing.phrase, catalogue, "signs"):
        names = phrasing.listed([phrasing.plain(entry.concept.name) for entry in signs])
        return f" That is of a diagnosis; these measurements were not interpreted: {names}."
    return ""


def related(thing: NamedThing, links: Sequence[Link]) -> str:
    """Near misses, so that "no record of hyperthyroidism" does not hide the other records of the thyroid."""
    asked = frozenset(thing.phrase.words) - OPTIONAL - CLINICAL_WORDS
    elsewhere = [link for link in links if link.verdict >= Verdict.PAST and not link.entry.is_category]
    at_home = homes(thing.phrase) or frozenset(Kind)
    near = elsewhere or [
        link
        for link in links
        if not link.entry.is_category
        and kind_of(link) is not Kind.GOAL
        and (
            (link.verdict is Verdict.DIFFERENT and kind_of(link) in at_home and not asked & link.entry.profile.words)
            or 0 < len(asked) <= 2 * len(asked & link.entry.profile.words)
        )
    ]
    near.sort(key=lambda link: (-link.verdict, -len(asked & link.entry.profile.words), link.entry.concept.name))
    names = dict.fromkeys(
        f"{phrasing.plain(link.entry.concept.name)} ({kind_of(link).replace('_', ' ')})" for link in near[:3]
    )
    lead = "In another kind of record" if elsewhere else "Related, but not the same"
    return f" {lead}: {'; '.join(names)}." if names else ""
