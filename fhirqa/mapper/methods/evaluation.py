"""The paper's Table 1: how often each method ranks the right code first, in the top 3 and in the top 5."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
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


def evaluate(
    mapper: Mapper, gold: Sequence[Example], folds: int | None = None, progress: Progress = quietly
) -> Evaluation:
    """With `folds`, each part of `gold` is mapped with the others as examples. Terms of one name stay in one part."""
    notes = []
    if absent := sum(not mapper.index.get(one.loinc) for one in gold):
        notes.append(f"Left out: {absent:,} terms whose code is not in the LOINC table.")
    if not (gold := [one for one in gold if mapper.index.get(one.loinc)]):
        raise DataError("none of the terms' codes is in the LOINC table")
    if 0 < (uncounted := sum(one.term.volume is None for one in gold)) < len(gold):
        notes.append(f"{uncounted:,} terms have no count; by volume, they weigh as many as their reports.")
    tested = {one.term.identity for one in gold}
    examples = [one for one in mapper.examples if one.term.identity not in tested]
    if len(examples) < len(mapper.examples):
        notes.append(f"Left out: {len(mapper.examples) - len(examples):,} examples that are among the terms.")
    ranks: dict[str, list[int | None]] = defaultdict(list)
    volumes, comparable = [], []
    parts = [int(digest(" ".join(stems(one.term.name)).encode()), 16) % (folds or 1) for one in gold]
    for part in sorted(set(parts)):
        own = [one for one, at in zip(gold, parts, strict=True) if at == part]
        taught = replace(
            mapper, examples=[*examples, *(one for one, at in zip(gold, parts, strict=True) if at != part)]
        )
        library = taught.library
        volumes += [len(library.texts_of(one.term)) if one.term.volume is None else one.term.volume for one in own]
        comparable += [one.loinc in library.mapped and bool(library.texts_of(one.term)) for one in own]
        for method in Method:
            can_run = library.mapped or method in (Method.DEFAULT, Method.WORDS)
            found = taught.suggest([one.term for one in own], method, max(TOPS), progress) if can_run else []
            codes = [[candidate.code for candidate in one.candidates] for one in found] or [[]] * len(own)
            ranks[method.value] += [_rank(one.loinc, listed) for one, listed in zip(own, codes, strict=True)]
    if not any(comparable):
        notes.append("cosine and tfidf are left out: no term has reports of both its own and its code's.")
        return _table({method: ranks[method] for method in (Method.DEFAULT.value, Method.WORDS.value)}, volumes, notes)
    if not all(comparable):
        notes.append(
            f"Left out, as in the paper: {comparable.count(False):,} terms that lack reports, or whose code does."
        )
    kept = [at for at, is_comparable in enumerate(comparable) if is_comparable]
    return _table(
        {method: [own[at] for at in kept] for method, own in ranks.items()}, [volumes[at] for at in kept], notes
    )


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
