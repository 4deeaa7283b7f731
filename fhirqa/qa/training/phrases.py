"""Learns a site's words: that "best" chooses the lowest, or that "on file here" says nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby

from fhirqa.normalizer.models.inventory import plain
from fhirqa.normalizer.text.words import words
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.qa.execution.operators import SIGNATURES
from fhirqa.qa.parsing.composition.queries import HEADS
from fhirqa.qa.parsing.reshaping import NEVER_DROPPED, roles_for
from fhirqa.qa.parsing.roles import ASIDE, BEYOND, CONDITIONS, NAMES, OF_A_POPULATION, ROLES, SELECTORS, UNMARKED
from fhirqa.qa.training.examples import Example
from fhirqa.qa.training.reader.marked import marked_questions

_LONGEST = 3
# A phrase that the package's own questions use otherwise needs one more annotation for each so many uses.
_USES_PER_ANNOTATION = 40
_WEIGHT_OF_A_CORRECTION = 3  # in annotations, which leave it to be guessed which word was misread
_UNLIKE, _USES_OF_A_FILLER = 4, 5
_Lesson = tuple[str, str]  # a phrase and its role


@cache
def _package_uses() -> dict[str, Counter[str]]:
    """How often each word has each role in the package's questions."""
    uses: dict[str, Counter[str]] = defaultdict(Counter)
    of_one = (one for one in marked_questions() if one.spans and one.sort not in OF_A_POPULATION)
    for piece in (piece for one in of_one for piece in one.pieces if piece.role != ASIDE):
        for word in plain(piece.text).split():
            uses[word][piece.role] += 1
    return dict(uses)


@cache
def _annotations_needed(phrase: str, role: str) -> int:
    counts = [_package_uses().get(word, Counter()) for word in phrase.split()]
    contrary = min(sum(count * _weight(other, role) for other, count in own.items()) for own in counts)
    # To pass over words that mean something is the likeliest way to a wrong answer.
    return 1 + contrary // _USES_PER_ANNOTATION + (role == UNMARKED and contrary > 0)


def is_rare(word: str) -> bool:
    """In the package's questions."""
    return _package_uses().get(word, Counter()).total() < _USES_PER_ANNOTATION


def _weight(usual: str, taught: str) -> int:
    """A word that chooses a record may well choose another here. One that names a kind of record seldom does."""
    is_alike = usual in (UNMARKED, BEYOND) or any({usual, taught} <= one for one in (SELECTORS | HEADS, CONDITIONS))
    return 0 if usual == taught else 1 if is_alike else _UNLIKE


def _is_an_operator(phrase: str) -> bool:
    """Such a word is never taught to mean nothing: other questions need it."""
    counts = [_package_uses().get(word, Counter()) for word in phrase.split()]
    return any(2 * sum(own[role] for role in own.keys() - {UNMARKED, BEYOND, *NAMES}) > own.total() for own in counts)


class PhraseLearner:
    """A lesson is kept where it mends enough of the questions that have its phrase, and breaks none."""

    def __init__(self, examples: Sequence[Example]) -> None:
        """`examples` are all that `fit` will be given; they only spare it trials that could never count."""
        self._having = cache(lambda phrase: [one for one in examples if one.is_answerable and one.has(phrase)])
        self._mending = cache(self._lessons_that_mend)

    def fit(self, examples: Sequence[Example]) -> dict[str, str]:
        learned, examples = self._corrected(examples), [one for one in examples if one.is_answerable]
        wrong, known = [one for one in examples if not one.is_right({})], set(examples)
        votes = Counter(lesson for one in wrong for lesson in self._mending(one))
        for example in sorted(wrong, key=lambda one: -max(map(votes.__getitem__, self._mending(one)), default=0)):
            for phrase, role in sorted(self._mending(example), key=lambda one: -votes[one]):
                if phrase in learned or votes[phrase, role] < _annotations_needed(phrase, role):
                    continue
                trial, others = learned | {phrase: role}, filter(known.__contains__, self._having(phrase))
                if example.is_right(learned):
                    break
                if example.is_right(trial) and not any(_is_broken(one, learned, trial) for one in others):
                    learned = trial
                    break
        return dict(sorted(learned.items()))

    def _corrected(self, examples: Sequence[Example]) -> dict[str, str]:
        """The roles that annotators set. Of two for one phrase, the commoner."""
        votes = Counter(
            (plain(one.annotation.question[start:end]), role) for one in examples for start, end, role in one.corrected
        )
        learned, known = dict[str, str](), set(examples)
        for (phrase, role), count in votes.most_common():
            if not phrase or phrase in learned or not _is_taught_enough(phrase, role, count):
                continue
            trial, others = learned | {phrase: role}, filter(known.__contains__, self._having(phrase))
            if not any(one.is_right(learned) and not one.is_right(trial) for one in others):
                learned = trial
        return learned

    def _lessons_that_mend(self, example: Example) -> list[_Lesson]:
        """The likeliest first."""
        roles, marking = _missing_roles(example), example.attempt({}).read.marking
        choosing = {plain(one.text) for one in marking.of(*SELECTORS)}
        idle = {one for one in marking.unmarked if _package_uses().get(one, Counter())[UNMARKED] >= _USES_OF_A_FILLER}
        found = []
        for phrase in _phrases_of(example):
            most_votes = sum(not one.is_right({}) for one in self._having(phrase))
            # An operator's word may be only a part of the site's phrase for it.
            inside = [one.role for one in marking.of(*SELECTORS) if one.plain in phrase.split() and " " in phrase]
            possible = [role for role in (UNMARKED, *roles, *inside) if most_votes >= _annotations_needed(phrase, role)]
            # The latest is taken anyway, so only a word that chose another record can mean it.
            possible = [role for role in possible if role != "last" or phrase in choosing]
            if idle.issuperset(phrase.split()):  # "checked" is not to mean "first" because a site wants the first
                continue
            if possible and example.is_right({phrase: UNMARKED}):  # then any role would only stand in for none
                found += [(phrase, UNMARKED)] * (not _is_an_operator(phrase))
            else:
                found += [(phrase, role) for role in possible if role and example.is_right({phrase: role})]
        return found


def _missing_roles(example: Example) -> list[str]:
    """Those of the operators that the annotation has and the parser's reading lacks, where a word alone says one."""
    read = example.attempt({}).read.shape
    missing = example.wanted.operators - (read.operators | read.in_paper.operators if read else set())
    plain_ones = sorted(one for one in missing if SIGNATURES[one].required == 1)
    return list(dict.fromkeys(role for one in plain_ones for role in roles_for(one)[:1]))


def _is_taught_enough(phrase: str, role: str, corrections: int) -> bool:
    if role in (UNMARKED, ASIDE) and _is_an_operator(phrase):
        return False
    return _WEIGHT_OF_A_CORRECTION * corrections >= _annotations_needed(phrase, role)


def _is_broken(example: Example, before: Mapping[str, str], after: Mapping[str, str]) -> bool:
    return any(is_right(before) and not is_right(after) for is_right in (example.is_right, example.is_roughly_right))


def _phrases_of(example: Example) -> list[str]:
    """Those that the reader is least sure to mean nothing come first, and of those the longer."""
    scores, chances = example.scores, dict[str, float]()
    for run in _runs(example):
        if len(run) <= _LONGEST and (
            phrase := plain(scores.question[scores.words[run[0]].start : scores.words[run[-1]].end])
        ):
            chances[phrase] = float((1 - scores.roles[run, ROLES.index(UNMARKED)]).sum())
    return sorted(chances, key=lambda one: -chances[one])


def _runs(example: Example) -> Iterator[list[int]]:
    """Of word numbers: each word that a lesson may speak of, each mark of such words, and each run of rare ones."""
    marks, own = example.attempt({}).read.marking.marks, example.scores.words
    fixed = [(start, end) for start, end, _ in example.given] + [
        (one.start, one.end)
        for one in marks
        if one.role in NEVER_DROPPED or (one.role in NAMES and terminology().named(words(one.text)))
    ]
    is_free = [
        not any(start <= word.start < end for start, end in fixed) and not any(map(str.isdigit, word.text))
        for word in own
    ]
    yield from ([at] for at, free in enumerate(is_free) if free)
    for mark in marks:
        run = [at for at, word in enumerate(own) if mark.start <= word.start < mark.end]
        yield from [run] * all(is_free[at] for at in run)

    runs = groupby(range(len(own)), lambda at: is_free[at] and is_rare(own[at].text))
    yield from (list(run) for rare, run in runs if rare)
