"""When nothing in the chart is the concept: is it safe to say that there is no record?"""

import re
from itertools import pairwise

from fhirqa.normalizer.linking.catalogue import Catalogue, Entry, Link
from fhirqa.normalizer.linking.likeness import Likeness
from fhirqa.normalizer.linking.profile import OPTIONAL, without_salts
from fhirqa.normalizer.linking.verify import CLINICAL_WORDS, MODIFIERS, Phrase, Verdict, known_apart
from fhirqa.normalizer.models.encoder import Encoder
from fhirqa.normalizer.text.words import words
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.package_data import phrases, read_toml
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.parsing.linking import allowed, files_naming, homes, in_doubt, kind_of, may_be
from fhirqa.qa.parsing.mending import is_known
from fhirqa.qa.parsing.segments import Segments
from fhirqa.qa.phrasing import records as phrasing
from fhirqa.records.model.chart import Kind

_RELATED = read_toml("qa/data/related.toml")
_DOUBT_FROM, _DOUBT_OF_A_TERM_FROM = 0.5, 0.75
_CAUSE = re.compile(r"(?i)\b(due to|secondary to|associated with)\b")
_LINKING_WORDS = {"", "of", "of the", "for", "to", "in", "in the"}
_LONGEST_ABBREVIATION = 4
_VERB_ENDINGS = ("ed", "ing", "ly")


def not_understood(texts: list[str]) -> Abstention:
    quoted = ", ".join(f'"{text}"' for text in dict.fromkeys(texts))
    return Abstention(Status.UNSUPPORTED, f"Not understood: {quoted}. An answer that left this out could be wrong.")


def check_absence(
    segments: Segments, links: list[Link], catalogue: Catalogue, likeness: Likeness, encoder: Encoder
) -> None:
    """Abstains unless the phrase names one clinical thing and no record may be that thing."""
    phrase = segments.phrase
    if not terminology().named(phrase.words) and not terminology("medication").named(without_salts(phrase.words)):
        _check_clinical(segments, catalogue, encoder)
        _check_one_name(segments, catalogue)
    # Only a relative's conditions are kept, so "is my son on insulin?" may come from the patient's parent.
    relatives = [trigger.text for trigger in segments.triggers if trigger.meaning.relative]
    if relatives and "condition" not in files_naming(phrase.words) and files_naming(phrase.words):
        raise not_understood(relatives)
    fitting = allowed(links, phrase, segments.cues)
    judged = {link.entry for link in links if link.verdict >= Verdict.PAST}
    kinds = {kind for kind in Kind if kind is not Kind.PERSON and may_be(kind, phrase, segments.cues)}
    entries = [one for one in catalogue.entries if one.group in kinds and not one.is_category and one not in judged]
    doubts = (
        [link.entry for link in fitting if link.verdict is Verdict.DOUBTFUL and not link.entry.is_category]
        # "Her last tetanus" is more likely the vaccine than the disease.
        or [link.entry for link in links if link.entry in judged and _may_be_clipped(segments, link)]
        or _bearing_on(phrase, catalogue, "panels")
        or _unplaced(phrase, entries)
        or _alike(segments, entries, likeness, encoder)
    )
    if doubts:
        raise in_doubt(segments.concept_text, doubts)


def _may_be_clipped(segments: Segments, link: Link) -> bool:
    return kind_of(link) is Kind.IMMUNIZATION and "last" in segments.phrase.context and not segments.cues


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


def _typed(segments: Segments, wanted: set[str]) -> list[str]:
    return [
        segments.question[token.start : token.end]
        for token in segments.concept
        if not wanted.isdisjoint(words(token.text))
    ]


def _check_clinical(segments: Segments, catalogue: Catalogue, encoder: Encoder) -> None:
    """An unknown word may name a rare thing, but an everyday one is part of the question."""
    foreign = [token for token in segments.concept if not is_known(token.text, catalogue)]
    everyday = [
        segments.question[token.start : token.end]
        for token in foreign
        if not token.text.isascii()
        or token.text.endswith(_VERB_ENDINGS)
        or not token.text[0].isalpha()
        or encoder.is_common(token.text)
    ]
    # An unknown abbreviation may stand for anything in the chart.
    everyday += [segments.question[one.start : one.end] for one in foreign if len(one.text) <= _LONGEST_ABBREVIATION]
    if everyday:
        raise not_understood(everyday)
    has_term = any(unit.terms for unit in terminology().units(segments.phrase.words))
    is_clinical = (
        has_term
        or foreign
        or any(cue.firm or cue.key for cue, _ in segments.cues)
        or not CLINICAL_WORDS.isdisjoint(segments.phrase.words)
    )
    if not is_clinical and all(encoder.is_common(token.text) for token in segments.concept):
        raise not_understood([segments.concept_text])


def _check_one_name(segments: Segments, catalogue: Catalogue) -> None:
    """Where part of the phrase is in the chart, the rest may narrow it ("walnut IgE") or ask something else of it."""
    units = [unit for unit in terminology().units(segments.phrase.words) if not OPTIONAL.issuperset(unit.words)]
    things = [unit for unit in units if not CLINICAL_WORDS.issuperset(unit.words)]
    in_chart = [
        unit for unit in things if any(link.verdict >= Verdict.PAST for link in catalogue.link(Phrase(unit.words)))
    ]
    has_cause = _CAUSE.search(segments.question) and things
    if len(units) < 2 or not in_chart or (has_cause and things[0] not in in_chart) or "ige" in segments.phrase.words:
        return
    known = next((unit for unit in in_chart if unit.terms), in_chart[0])
    gaps = {
        segments.question[before.end : after.start].strip(" -/").lower() for before, after in pairwise(segments.concept)
    }
    narrowing = all(unit is known or MODIFIERS.issuperset(unit.words) for unit in units)
    is_compound = (narrowing and "observation" not in files_naming(known.words)) or gaps <= _LINKING_WORDS
    same_sort = any(files_naming(unit.words) & files_naming(known.words) for unit in things if unit is not known)
    trailing = things[-1] is not known and not things[-1].terms
    is_quantity = any(unit.words[0].isdigit() or "foot" in unit.words for unit in units) and files_naming(
        known.words
    ) == {"observation"}
    is_unknown = not all(is_known(token.text, catalogue) for token in segments.concept)
    if (
        is_quantity
        or (is_unknown and "condition" not in files_naming(known.words))
        or not is_compound
        or same_sort
        or trailing
    ):
        raise not_understood(_typed(segments, {word for unit in units if unit is not known for word in unit.words}))


def _unplaced(phrase: Phrase, entries: list[Entry]) -> list[Entry]:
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
        or (is_class and entry.domain in ("medication", "allergy"))
    ]


def _alike(segments: Segments, entries: list[Entry], likeness: Likeness, encoder: Encoder) -> list[Entry]:
    """Records that may be the same thing in other words."""
    entries = [
        entry
        for entry in entries
        if entry.concept.names and not known_apart(segments.phrase, entry.profile, entry.domain)
    ]
    if not entries:
        return []
    # The terms already hold most other names of what they know.
    least = _DOUBT_OF_A_TERM_FROM if files_naming(segments.phrase.words) else _DOUBT_FROM
    probabilities = likeness.probabilities(segments.concept_text, [entry.concept.name for entry in entries], encoder)
    return [entry for entry, probability in zip(entries, probabilities, strict=True) if probability >= least]


def caveat(segments: Segments, catalogue: Catalogue) -> str:
    if signs := _bearing_on(segments.phrase, catalogue, "signs"):
        names = phrasing.listed([phrasing.plain(entry.concept.name) for entry in signs])
        return f" That is of a diagnosis; these measurements were not interpreted: {names}."
    unknown = [token.text for token in segments.concept if not is_known(token.text, catalogue)]
    return f' "{unknown[0]}" is not a known term, so it was not looked for under other names.' if unknown else ""


def related(segments: Segments, links: list[Link]) -> str:
    """Near misses, so that "no record of hyperthyroidism" does not hide the other records of the thyroid."""
    asked = frozenset(segments.phrase.words) - OPTIONAL - CLINICAL_WORDS
    elsewhere = [link for link in links if link.verdict >= Verdict.PAST and not link.entry.is_category]
    near = elsewhere or [
        link
        for link in links
        if not link.entry.is_category
        and kind_of(link) is not Kind.GOAL
        and (
            (link.verdict is Verdict.DIFFERENT and not asked & link.entry.profile.words)
            or 0 < len(asked) <= 2 * len(asked & link.entry.profile.words)
        )
    ]
    near.sort(key=lambda link: (-link.verdict, -len(asked & link.entry.profile.words), link.entry.concept.name))
    names = dict.fromkeys(
        f"{phrasing.plain(link.entry.concept.name)} ({kind_of(link).replace('_', ' ')})" for link in near[:3]
    )
    return (
        f" {'In another kind of record' if elsewhere else 'Related, but not the same'}: {'; '.join(names)}."
        if names
        else ""
    )
