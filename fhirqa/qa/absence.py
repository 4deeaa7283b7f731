"""When nothing in the chart is the concept: is it safe to say that there is no record?"""

from fhirqa.normalizer.catalogue import Catalogue, Entry, Link
from fhirqa.normalizer.encoder import Encoder
from fhirqa.normalizer.likeness import Likeness
from fhirqa.normalizer.terminology import terminology
from fhirqa.normalizer.verify import CLINICAL_WORDS, OPTIONAL, Phrase, Verdict, has_rival
from fhirqa.normalizer.words import words
from fhirqa.qa import phrasing
from fhirqa.qa.answer import Abstention, Status
from fhirqa.qa.linking import allowed, files_naming, homes, kind_of, may_be
from fhirqa.qa.segments import Segments, is_known
from fhirqa.records.chart import Kind

_DOUBT_FROM = 0.5
_VERB_ENDINGS = ("ed", "ing", "ly")


def not_understood(texts: list[str]) -> Abstention:
    quoted = ", ".join(f'"{text}"' for text in dict.fromkeys(texts))
    return Abstention(Status.UNSUPPORTED, f"Not understood: {quoted}. An answer that left this out could be wrong.")


def check_absence(segments: Segments, links: list[Link], catalogue: Catalogue, likeness: Likeness, encoder: Encoder) -> None:
    """Abstains unless the phrase names one clinical thing and no record may be that thing."""
    phrase = segments.phrase
    if not terminology().named(phrase.words):
        _check_understood(segments, catalogue, encoder)
    fitting = allowed(links, phrase, segments.cues)
    doubts = [link.entry for link in fitting if link.verdict is Verdict.DOUBTFUL]
    doubts = doubts or _alike(segments, links, catalogue, likeness, encoder)
    if names := tuple(dict.fromkeys(entry.concept.name for entry in doubts)):
        text = f'Nothing is recorded as "{segments.concept_text}", but the chart does not rule out that this is meant: {phrasing.listed(names)}.'
        raise Abstention(Status.AMBIGUOUS, text, choices=names)


def _check_understood(segments: Segments, catalogue: Catalogue, encoder: Encoder) -> None:
    def typed(wanted: set[str] | frozenset[str]) -> list[str]:
        return [segments.question[token.start : token.end] for token in segments.concept if not wanted.isdisjoint(words(token.text))]

    foreign = [token.text for token in segments.concept if not is_known(token.text, catalogue)]
    everyday = [word for word in foreign if not word.isascii() or word.endswith(_VERB_ENDINGS) or not word[0].isalpha() or encoder.is_common(word)]
    if everyday:
        raise not_understood(typed({one for word in everyday for one in words(word)}) or everyday)
    units = [unit for unit in terminology().units(segments.phrase.words) if not OPTIONAL.issuperset(unit.words)]
    things = [unit for unit in units if not CLINICAL_WORDS.issuperset(unit.words)]
    in_chart = [unit for unit in things if any(link.verdict >= Verdict.PAST for link in catalogue.link(Phrase(unit.words)))]
    if not any(unit.terms for unit in units) and not foreign and not any(word in CLINICAL_WORDS for word in segments.phrase.words) and all(encoder.is_common(token.text) for token in segments.concept) and not segments.cues:
        raise not_understood([segments.concept_text])
    if len(things) < 2 or not in_chart:
        return
    # Part of the phrase is in the chart. The rest may narrow it ("walnut IgE"), or may ask something else of it.
    known = next((unit for unit in in_chart if unit.terms), in_chart[0])
    rest = [unit for unit in things if unit is not known]
    is_compound = all(segments.question[before.end : after.start].strip(" -/") == "" for before, after in zip(segments.concept, segments.concept[1:], strict=False))
    is_test_of = "ige" in segments.phrase.words
    same_sort = any(files_naming(unit.words) & files_naming(known.words) for unit in rest)
    trailing = things[-1] is not known and not things[-1].terms
    if not is_test_of and (not is_compound or same_sort or trailing):
        raise not_understood(typed({word for unit in rest for word in unit.words}))


def _alike(segments: Segments, links: list[Link], catalogue: Catalogue, likeness: Likeness, encoder: Encoder) -> list[Entry]:
    """Records that may be the same thing in other words, or that have no name to go by."""
    phrase = segments.phrase
    is_term = bool(terminology().named(phrase.words))
    judged = {link.entry for link in links if link.verdict >= Verdict.PAST}
    entries = [
        entry
        for entry in catalogue.entries
        if entry not in judged and not entry.is_category and may_be(Kind(entry.group), phrase, segments.cues) and entry.group != Kind.PERSON
    ]
    if nameless := [entry for entry in entries if not entry.concept.names and not entry.profile.terms and (not homes(phrase) or Kind(entry.group) in homes(phrase))]:
        return nameless
    # Two names that the terms know, and keep apart, are different however alike they sound.
    entries = [
        entry
        for entry in entries
        if entry.concept.names and not (entry.profile.own_terms and (is_term or _has_terms(phrase))) and not has_rival(frozenset(phrase.words), entry.profile, entry.domain)
    ]
    if not entries:
        return []
    probabilities = likeness.probabilities(segments.concept_text, [entry.concept.name for entry in entries], encoder)
    return [entry for entry, probability in zip(entries, probabilities, strict=True) if probability >= _DOUBT_FROM]


def _has_terms(phrase: Phrase) -> bool:
    return all(unit.terms or (CLINICAL_WORDS | OPTIONAL).issuperset(unit.words) for unit in terminology().units(phrase.words))


def related(segments: Segments, links: list[Link]) -> str:
    """Near misses, so that "no record of hyperthyroidism" does not hide the other records of the thyroid."""
    asked = frozenset(segments.phrase.words) - OPTIONAL
    near = [link for link in links if not link.entry.is_category and (link.verdict >= Verdict.PAST or 2 * len(asked & link.entry.profile.words) >= len(asked))]
    near.sort(key=lambda link: (-link.verdict, -len(asked & link.entry.profile.words), link.entry.concept.name))
    names = dict.fromkeys(f"{phrasing.plain(link.entry.concept.name)} ({kind_of(link).replace('_', ' ')})" for link in near[:3])
    return f" Related, but not the same: {'; '.join(names)}." if names else ""
