"""The paper's Table 1: how often each method ranks the right code first, in the top 3 and in the top 5."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from fhirqa.errors import DataError
from fhirqa.mapper.loinc.index import Progress, quietly
from fhirqa.mapper.loinc.lexicon import stems
from fhirqa.mapper.mapper import Mapper, Method
from fhirqa.mapper.methods.documents import VectorSpace, document
from fhirqa.mapper.reports import Report
from fhirqa.mapper.terms import Example
from fhirqa.normalizer.cache import digest
from fhirqa.normalizer.text.words import stem

TOPS = (1, 3, 5)
_LEAST_EXPECTED = 5
_BY_NAME: tuple[Method, ...] = (Method.DEFAULT, Method.WORDS)  # the methods that need no reports


@dataclass(frozen=True, slots=True)
class Score:
    method: str
    top: int
    right: int
    by_term: float
    by_volume: float | None


@dataclass(frozen=True, slots=True)
class Difference:
    """Pearson's chi-squared test of two methods. It has no figures where a cell expects fewer than five terms."""

    methods: tuple[str, str]
    top: int
    chi_squared: float | None
    p: float | None


@dataclass(frozen=True, slots=True)
class Evaluation:
    terms: int
    scores: tuple[Score, ...]
    differences: tuple[Difference, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class _Trial:
    """How one term fared: each method's rank of its right code."""

    ranks: Mapping[Method, int | None]
    volume: int
    has_reports: bool  # its own and its code's, which the document methods need


def evaluate(
    mapper: Mapper, gold: Sequence[Example], folds: int | None = None, progress: Progress = quietly
) -> Evaluation:
    """With `folds`, each part of `gold` is mapped with the others as examples. Terms of one name stay in one part."""
    usable = [one for one in gold if mapper.index.get(one.loinc)]
    if not usable:
        raise DataError("none of the terms' codes is in the LOINC table")
    tested = {one.term.identity for one in usable}
    examples = [one for one in mapper.examples if one.term.identity not in tested]
    trials: list[_Trial] = []
    for own, others in _folds(usable, folds or 1):
        trials += _trials(replace(mapper, examples=[*examples, *others]), own, progress)
    return _compared(trials, _notes(usable, len(gold) - len(usable), len(mapper.examples) - len(examples)))


def _folds(gold: list[Example], count: int) -> Iterator[tuple[list[Example], list[Example]]]:
    """Each part, with all the others."""
    placed = [(int(digest(" ".join(stems(one.term.name)).encode()), 16) % count, one) for one in gold]
    for part in sorted({at for at, _ in placed}):
        yield [one for at, one in placed if at == part], [one for at, one in placed if at != part]


def _trials(mapper: Mapper, gold: list[Example], progress: Progress) -> Iterator[_Trial]:
    library, terms = mapper.library, [one.term for one in gold]
    methods = tuple(Method) if library.mapped else _BY_NAME
    found = {method: mapper.suggest(terms, method, max(TOPS), progress) for method in methods}
    for at, one in enumerate(gold):
        ranks = {method: _rank(one.loinc, [it.code for it in own[at].candidates]) for method, own in found.items()}
        reports = len(library.texts_of(one.term))
        volume = reports if one.term.volume is None else one.term.volume
        yield _Trial(ranks, volume, reports > 0 and one.loinc in library.mapped)


def _notes(usable: list[Example], absent_terms: int, tested_examples: int) -> list[str]:
    notes = []
    if absent_terms:
        notes.append(f"Left out: {absent_terms:,} terms whose code is not in the LOINC table.")
    if 0 < (uncounted := sum(one.term.volume is None for one in usable)) < len(usable):
        notes.append(f"{uncounted:,} terms have no count; by volume, they weigh as many as their reports.")
    if tested_examples:
        notes.append(f"Left out: {tested_examples:,} examples that are among the terms.")
    return notes


def _compared(trials: list[_Trial], notes: list[str]) -> Evaluation:
    """Every method on the terms that all can map; failing any, those that need no reports on all the terms."""
    methods, kept = tuple(Method), [one for one in trials if one.has_reports]
    if not kept:
        methods, kept = _BY_NAME, trials
        notes = [*notes, "cosine and tfidf are left out: no term has reports of both its own and its code's."]
    elif lacking := len(trials) - len(kept):
        notes = [*notes, f"Left out, as in the paper: {lacking:,} terms that lack reports, or whose code does."]
    ranks = {method.value: [one.ranks[method] for one in kept] for method in methods}
    return _table(ranks, [one.volume for one in kept], notes)


def evaluate_by_exam_name(reports: Sequence[Report]) -> Evaluation:
    """For reports without LOINC codes. Each is compared with all the others, which are grouped by exam name."""
    groups: dict[str, list[str]] = defaultdict(list)
    for report in reports:
        name = re.sub(r"\s+-\s*\d+$", "", report.name or report.code).casefold()  # "CT Head - 2" is a second CT head
        groups[name].append(_without(set(stems(name)), report.text))
    documents = {name: document(texts) for name, texts in groups.items()}
    ranks: dict[str, list[int | None]] = defaultdict(list)
    for name, texts in groups.items():
        for text in texts if len(texts) > 1 else ():
            others = documents | {name: documents[name] - document([text])}
            for method in (Method.COSINE, Method.TFIDF):
                nearest = VectorSpace(others, weighted=method is Method.TFIDF).nearest([text])
                ranks[method.value].append(_rank(name, [label for label, _ in nearest]))
    if not ranks:
        raise DataError("no exam name has two reports, so none can be compared with another of its name")
    sizes = [len(texts) for texts in groups.values() if len(texts) > 1]
    note = (
        f"These are not LOINC mappings: each report of the {len(sizes)} exam names that repeat was matched to one of "
        f"{len(groups)} names by the other reports, with the words of each report's own name removed from its text."
    )
    return _table(ranks, [0] * sum(sizes), [note])


def _without(words: set[str], text: str) -> str:
    return re.sub(r"[^\W_]+", lambda word: "" if stem(word[0].lower()) in words else word[0], text)


def _rank(right: str, found: list[str]) -> int | None:
    return found.index(right) + 1 if right in found else None


def _table(ranks: Mapping[str, Sequence[int | None]], volumes: Sequence[int], notes: list[str]) -> Evaluation:
    scores = {}
    for method, own in ranks.items():
        for top in TOPS:
            right = [volume for rank, volume in zip(own, volumes, strict=True) if rank and rank <= top]
            by_volume = sum(right) / sum(volumes) if any(volumes) else None
            scores[method, top] = Score(method, top, len(right), len(right) / len(own), by_volume)
    differences = (
        Difference(pair, top, *chi_squared(scores[pair[0], top].right, scores[pair[1], top].right, len(volumes)))
        for pair in combinations(ranks, 2)
        for top in TOPS
    )
    return Evaluation(len(volumes), tuple(scores.values()), tuple(differences), tuple(notes))


def chi_squared(first: int, second: int, total: int) -> tuple[float | None, float | None]:
    """The statistic and p for two counts of right answers out of the same total."""
    from scipy.stats import chi2_contingency

    if min(first + second, 2 * total - first - second) / 2 < _LEAST_EXPECTED:
        return None, None
    result = chi2_contingency([[first, total - first], [second, total - second]], correction=False)
    return float(result.statistic), float(result.pvalue)
