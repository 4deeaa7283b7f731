"""The language of one field, imaging or the laboratory: its axes, shorthand and costs, from the files in data/."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from typing import Any, Generic, TypeVar

from fhirqa.normalizer.text.words import TOKEN, fold, rewrites, rewritten, stem, stop_words
from fhirqa.normalizer.vocabulary.terminology import read_terms
from fhirqa.package_data import phrases, read_text, read_toml

IMAGING, LABORATORY = FIELDS = "imaging", "laboratory"
UNSAID, OTHER = "unsaid", "other"
REGION, PROCEDURE, DECISIVE = "region", "procedure", "decisive"  # classes of words
Words = tuple[str, ...]

_TOKEN_OR_SIGN = re.compile(f"{TOKEN.pattern}|[%#]")  # in a test's name, these tell a share from a count
_NEAR = 1.6  # the cost up to which two values of an axis may be meant as one
_RANGE = re.compile(r"(?:views)?(\d)to(\d)")
_SHARED_TERMS = {IMAGING: (), LABORATORY: ("observation", "medication")}
_Value = TypeVar("_Value")


def _tokens(text: str) -> list[str]:
    return _TOKEN_OR_SIGN.findall(text.replace("&", " "))


def stems(text: str) -> Words:
    return tuple(map(stem, _tokens(fold(text))))


@dataclass(frozen=True, slots=True)
class Meaning:
    """What a phrase says. `readings` are other ways to say it; `allowed` words may be in LOINC's name or not."""

    readings: tuple[Words, ...] = ()
    allowed: Words = ()
    fallback: Words = ()
    values: tuple[tuple[str, str], ...] = ()
    defaults: tuple[tuple[str, str], ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Meaning":
        items = text.split()
        tags = [(axis, value) for axis, _, value in (item.partition(":") for item in items) if value]
        readings = (
            stems(" ".join(item for item in reading.split() if item[0] not in "~?" and ":" not in item))
            for reading in text.split("|")
        )
        return cls(
            tuple(filter(None, readings)),
            stems(" ".join(item for item in items if item[0] == "~")),
            stems(" ".join(item for item in items if item[0] == "?")),
            tuple(tag for tag in tags if not tag[1].endswith("?")),
            tuple((axis, value[:-1]) for axis, value in tags if value.endswith("?")),
        )

    def __or__(self, other: "Meaning") -> "Meaning":
        return Meaning(
            tuple(dict.fromkeys(self.readings + other.readings)),
            self.allowed + other.allowed,
            self.fallback + other.fallback,
            self.values + other.values,
            self.defaults + other.defaults,
        )


class Phrases(Generic[_Value]):
    """Cuts words into known phrases, the longest first."""

    def __init__(self, known: Mapping[Words, _Value]) -> None:
        self.known = known
        self._longest: dict[str, int] = {}
        for phrase in known:
            self._longest[phrase[0]] = max(len(phrase), self._longest.get(phrase[0], 0))

    def scan(self, words: Words) -> Iterator[tuple[int, int, _Value | None]]:
        start = 0
        while start < len(words):
            end = min(len(words), start + self._longest.get(words[start], 1))
            while end > start + 1 and words[start:end] not in self.known:
                end -= 1
            yield start, end, self.known.get(words[start:end])
            start = end


class Axis:
    def __init__(self, name: str, rules: Mapping[str, Any]) -> None:
        self.name = name
        self.counts: str = rules.get("counts", "")
        self.phrases = _by_phrase(rules.get("values", {}))
        self.in_column: dict[str, str] = rules.get("in_column", {})
        self._in_panel = phrases(rules.get("in_panel", ""))
        self.spellings = set(_tokens(" ".join(rules.get("values", {}).values())))
        self.in_loinc = Phrases(self.phrases | _by_phrase(rules.get("in_loinc", {})))
        self._order = {value: at for at, value in enumerate([*rules.get("values", ()), *rules.get("in_loinc", ())])}
        self._costs: dict[str, dict[str, float]] = rules["costs"]

    def first(self, values: Iterable[str]) -> str:
        return min(values, key=lambda value: self._order.get(value, len(self._order)), default=UNSAID)

    def of_panel(self, values: Sequence[str]) -> str:
        """What a panel's name says of all its tests. With two values, it says nothing of any one."""
        said = {value for value in values if value in self._in_panel or not self._in_panel}
        near = all(min(self.cost(one, other), self.cost(other, one)) <= _NEAR for one in said for other in said)
        return self.first(said) if near else UNSAID

    def cost(self, said: str, value: str) -> float:
        """Of giving a term that says one value a code that has another."""
        if said == value and value not in self._costs.get(said, ()):
            return 0
        ranges = [_RANGE.fullmatch(one) for one in (said, value)]
        if ranges[0] and ranges[1] and max(ranges[0][1], ranges[1][1]) <= min(ranges[0][2], ranges[1][2]):
            value = "overlapping"
        own, general = self._costs.get(said, {}), self._costs[OTHER]
        return own.get(value, general.get(value, own.get(OTHER, general[OTHER])))


def _by_phrase(values: Mapping[str, str]) -> dict[Words, str]:
    return {stems(phrase): value for value, listing in values.items() for phrase in phrases(listing)}


@dataclass(frozen=True, slots=True)
class Rule:
    when: frozenset[str]
    any_of: frozenset[str]
    unless: frozenset[str]
    then: Meaning

    def holds(self, facts: set[str]) -> bool:
        return (
            self.when <= facts and self.unless.isdisjoint(facts) and not (self.any_of and self.any_of.isdisjoint(facts))
        )


class Lexicon:
    def __init__(self, field: str) -> None:
        rules = read_toml(f"mapper/data/{field}.toml")
        self.field = field
        self.stop = frozenset(map(stem, stop_words(rules["stop"])))
        self.weights: dict[str, float] = rules["weights"]
        self.word_rules: dict[str, Any] = rules["words"]
        self.whole_from: int = rules["doubt"]["whole_from"]
        self.other_test: list[dict[str, float]] = rules["doubt"].get("other_test", [])
        self.telling_facts = sorted(_facts(rules["doubt"], "facts"))
        self.axes = {name: Axis(name, axis) for name, axis in rules["axes"].items()}
        classes = self.word_rules["classes"]
        self.classes = {stem(word): name for name, one in classes.items() for word in phrases(one["words"])}
        self.class_weights: dict[str, float] = {
            word: classes[name]["weight"] for word, name in self.classes.items() if "weight" in classes[name]
        }
        self.rules = [
            Rule(_facts(rule, "when"), _facts(rule, "any"), _facts(rule, "unless"), Meaning.parse(rule["then"]))
            for rule in rules["implied"]
        ]
        self._rewrites = rewrites(rules["rewrites"])
        self._local_rewrites = rewrites(rules.get("local_rewrites", []))
        self.respellings = rewrites(rules.get("respellings", []))

    def tokens(self, text: str) -> list[str]:
        return _tokens(rewritten(fold(text), self._rewrites))

    def without_habits(self, local_name: str) -> str:
        """In lower case, and without what only catalogues write, such as an allergen's number."""
        return rewritten(fold(local_name), self._local_rewrites)

    def is_decisive(self, word: str) -> bool:
        return self.classes.get(word) == DECISIVE or len(word) == 1 or word[0].isdigit() or word[-1].isdigit()

    @cached_property
    def axis_phrases(self) -> Phrases[Meaning]:
        known = {
            phrase: Meaning(values=((axis.name, value),))
            for axis in self.axes.values()
            for phrase, value in axis.phrases.items()
        }
        for axis in (axis for axis in self.axes.values() if axis.counts):
            ranges = (f"{low}to{high}" for low in range(1, 10) for high in range(low, 10))
            known |= {(f"{axis.name}{value}",): Meaning(values=((axis.name, value),)) for value in ranges}
        return Phrases(known)

    @cached_property
    def meanings(self) -> dict[Words, Meaning]:
        """Every phrase that the axes, the shorthand or the normaliser's terms know, in that order of trust."""
        known = dict(self.axis_phrases.known)
        for phrase, meaning in self._shorthand():
            known[phrase] = known.get(phrase, Meaning()) | meaning
        # A longer phrase would hide the shorthand inside it; and to a chart's reader, unlike LOINC, an antibody is IgG.
        exact = {phrase[0] for phrase in known if len(phrase) == 1}
        exact |= {word for word, name in self.classes.items() if name in (DECISIVE, "moderate")}
        return {name: one for name, one in self._synonyms().items() if one.readings and exact.isdisjoint(name)} | known

    def _shorthand(self) -> Iterator[tuple[Words, Meaning]]:
        for line in read_text(f"mapper/data/{self.field}.txt").splitlines():
            if line and not line.startswith("#"):
                left, _, right = line.partition("=")
                meaning = Meaning.parse(right)
                yield from ((stems(phrase), meaning) for phrase in left.split("|"))

    def _synonyms(self) -> dict[Words, Meaning]:
        """Each name among the normaliser's terms, with its other names. None says a value of an axis."""
        synonyms: dict[Words, Meaning] = {}
        for term in (term for file in _SHARED_TERMS[self.field] for term in read_terms(file)):
            names = [stems(name) for name in term.names if not name.startswith("~")]
            names = [name for name in names if not any(meaning for _, _, meaning in self.axis_phrases.scan(name))]
            for name in names:
                synonyms[name] = synonyms.get(name, Meaning()) | Meaning(tuple(one for one in names if one != name))
        return synonyms

    @cached_property
    def _cues(self) -> re.Pattern[str]:
        regions = {word for word, name in self.classes.items() if name in (REGION, PROCEDURE)}
        cues = {(word,) for word in regions} | {
            phrase
            for phrase, one in self.meanings.items()
            if regions.intersection(chain(one.fallback, *one.readings)) or "modality" in dict(one.values + one.defaults)
        }
        starts = {r"\w*\W*".join(word[:4] for word in cue) + ("(?![a-z])" if len(cue[-1]) < 4 else "") for cue in cues}
        return re.compile(f"(?<![a-z])(?:{'|'.join(sorted(starts))})")

    def may_name_exam(self, name: str) -> bool:
        """A quick look for the start of a region, a procedure or a modality."""
        return bool(self._cues.search(" ".join(stems(name))))

    def counted(self, axis: Axis, words: Sequence[str]) -> str:
        """The number of views that are named, as in "PA and lateral"."""
        count = min(9, sum(self.classes.get(word) == axis.counts for word in words))
        return f"{count}to{count}" if count else UNSAID


def _facts(rule: Mapping[str, str], key: str) -> frozenset[str]:
    """Words are stemmed, a panel's too."""
    items = (item.rpartition(":") for item in rule.get(key, "").split())
    return frozenset(kind + mark + (stem(word) if kind in ("", "panel") else word) for kind, mark, word in items)


@cache
def lexicon(field: str) -> Lexicon:
    return Lexicon(field)
