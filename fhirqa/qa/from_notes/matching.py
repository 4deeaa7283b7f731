"""Finds where a note names what is sought: by the extractor's mentions, or by words that belong together."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, reduce
from itertools import accumulate, islice, pairwise, product
from operator import or_
from typing import NamedTuple

from fhirqa.normalizer.linking.verify import Phrase, Verdict, rules_out
from fhirqa.normalizer.text.words import TOKEN, words
from fhirqa.qa.from_notes.index import Found, Named, NoteIndex, Setting, Span, extractor
from fhirqa.qa.from_notes.lexicon import (
    RULES,
    Category,
    Keys,
    Word,
    key_of,
    keys_in_line,
    listed,
    stems_of,
    word_classes,
    word_keys,
    words_in,
)
from fhirqa.qa.from_notes.sought import Piece, Slot, Sought, Wording
from fhirqa.records.model.chart import Note

SIDE, SITE = "S", "B"

_IN_A_GAP = re.compile(rf"{TOKEN.pattern}|[,;:/]")
_SIGNS = {",": "C", "/": "C", ";": "X", ":": ":"}
_WITHIN_A_RUN = re.compile(r"[^,;:.()]*")
_LABEL = re.compile(r"[^.\n]{0,80}?(?=:| (?:reveal|show|demonstrate)(?:s|ed)?\b)")
_LABEL_LINE = re.compile(
    r"(?im)^[^\w\n]*((?:[^.\n]{0,20}\bexam\w* )[^.:\n]{0,50}|[^.:\n]{3,40})(?::[ \t\r]*|[ \t\r]*)$"
)
_NON = re.compile(r"(?i)\bnon[- ]?([a-z]+)")
_SIDED_SITE = re.compile(f"{SIDE}w?{SITE}")
_LABEL_WITHIN = 400  # characters
_LINES_AROUND = 1  # over which a name may be wrapped
_MOST_TRIED = 300  # ways of choosing among a sentence's words


class Stretch(NamedTuple):
    """Where a part of the name stands. `kind` names it, if it is only one kind of what was asked."""

    start: int
    end: int
    role: str  # a letter of the word classes
    kind: str = ""
    is_mention: bool = False


@dataclass(frozen=True, slots=True)
class Hit:
    start: int
    end: int
    sentence: Span
    setting: Setting
    kind: str


@lru_cache(maxsize=1 << 14)
def _verdict(named: Named, phrase: Phrase) -> Verdict:
    return named.entry.verdict(phrase)


class Finder:
    """Of one thing in one note."""

    def __init__(self, note: Note, sought: Sought, index: NoteIndex) -> None:
        self._text, self._sought, self._extracted, self._index = note.text, sought, index.extracted(note), index
        self._wordings, self._used = _wordings_with(sought, index.keys(note) & sought.keys)
        self._mentions = [one for one in self._extracted.mentions if not one.named.keys.isdisjoint(sought.keys)]

    @cached_property
    def _lines(self) -> list[Span]:
        """Those that have a word of the name, and the rest of it close by. A side or a site may be anywhere."""
        lines = self._text.split("\n")
        keys = [self._used & keys_in_line(one) for one in lines]
        starts = list(accumulate((len(one) + 1 for one in lines), initial=0))
        anywhere = frozenset(key for key in self._used if word_classes().get(key) in (SIDE, SITE))

        def is_whole(at: int) -> bool:
            first, last = max(at - _LINES_AROUND, 0), min(at + _LINES_AROUND + 1, len(lines))
            named = (one.named.keys for one in self._mentions if starts[first] <= one.start < starts[last])
            return self._sought.may_be_in(anywhere.union(*keys[first:last], *named))

        return [(starts[at], starts[at + 1] - 1) for at, own in enumerate(keys) if own and is_whole(at)]

    @property
    def relevant(self) -> Hashable:
        """The same for two notes that say the same of it, as notes that are copied forward do."""
        text, spans = self._text, [*self._lines, *(one.sentence for one in self._mentions)]
        paragraphs = (text[text.rfind("\n\n", 0, max(start - 2, 0)) + 1 : end] for start, end in spans)
        echoes = [text[a:b] for a, b in self._extracted.echoes if any(start <= a < end for start, end in spans)]
        return (*paragraphs, *echoes, *(one.setting for one in self._mentions))

    def _covering(self, start: int, end: int) -> Found | None:
        return next((one for one in self._extracted.mentions if one.start < end and start < one.end), None)

    @cached_property
    def _contexts(self) -> dict[int, tuple[Setting, Span]]:
        """By where each starts, its setting and its sentence. A term that the extractor passed over has none."""
        own = (one for line in self._lines for one in words_in(self._text, *line) if self._used.intersection(one.keys))
        covered = {word: self._covering(word.start, word.end) for word in own}
        contexts = {word.start: (one.setting, one.sentence) for word, one in covered.items() if one}
        if free := [(word.start, word.end) for word, one in covered.items() if not one]:
            # The mentions come too, as some cues reach only the nearest thing.
            near = (
                one
                for one in self._extracted.mentions
                if any(one.sentence[0] <= at <= one.sentence[1] for at, _ in free)
            )
            spans = [*free, *((one.start, one.end) for one in near)]
            found = extractor(self._index.sources).extract(self._text, spans)[: len(free)]
            is_alone = self._sought.length == 1 and self._sought.category in (Category.FINDING, Category.DRUG)
            contexts |= {one.start: (Setting.of(one), one.sentence) for one in found if not (one.sense and is_alone)}
        return contexts | {one.start: (one.setting, one.sentence) for one in self._mentions}

    def hits(self) -> list[Hit]:
        """In the order of the text."""
        found: list[Hit] = []
        for sentence in sorted({sentence for _, sentence in self._contexts.values()}):
            own = list(self._hits_in(sentence, None))
            if not own and self._sought.is_placed:
                own = list(self._hits_in(sentence, self._label_of(sentence)))
            for hit in sorted(own, key=lambda one: (bool(one.kind), one.start - one.end)):
                found += [hit] * all(hit.end <= one.start or one.end <= hit.start for one in found)
        return sorted(found, key=lambda one: one.start)

    def _label_of(self, sentence: Span) -> Span:
        """What says which part of the body is meant: the start of the line, a line above, or the last one named."""
        line = self._text.rfind("\n", 0, sentence[0]) + 1
        labels = [match.span(1) for match in _LABEL_LINE.finditer(self._text, max(line - _LABEL_WITHIN, 0), line)]
        for start in (line, self._text.find(":", line, sentence[0]) + 1):
            if start >= line and (match := _LABEL.match(self._text, start, sentence[0])):
                labels.append(match.span())
        with_sites = [one for one in labels if SITE in self._classes(*one, are_own_sites_plain=False)]
        is_last = with_sites and (with_sites[-1] == labels[-1] or labels[-1][0] >= line)
        return with_sites[-1] if is_last else self._last_site(max(line, sentence[0] - _LABEL_WITHIN), sentence[0])

    def _last_site(self, start: int, end: int) -> Span:
        """With the words before it, which may give its side. A colon starts another subject."""
        found = words_in(self._text, max(start, self._text.rfind(":", start, end) + 1), end)
        sites = [at for at, one in enumerate(found) if word_classes().get(one.keys[0]) == SITE]
        return (found[max(sites[-1] - 2, 0)].start, found[sites[-1]].end) if sites else (0, 0)

    def _hits_in(self, sentence: Span, label: Span | None) -> Iterator[Hit]:
        """With a `label`, even an empty one, the side and the site may come from outside the sentence."""
        found = words_in(self._text, *sentence)
        placing = words_in(self._text, *label) if label else []
        options = {piece: list(self._options(piece, found, placing, sentence)) for piece in self._sought.pieces}
        for stretches in islice(self._paths(options, 0, may_lack_side=label is not None), _MOST_TRIED):
            own = sorted({one for one in stretches if one.end}, key=lambda one: (one.start, -one.end))
            inside = [one for one in own if one.start >= sentence[0]]
            is_placed = inside and self._is_placed(stretches, sentence)
            if is_placed and self._belong_together(own, sentence, label) and self._are_meant(inside):
                settings = [self._contexts[one.start][0] for one in inside]
                setting = Setting(reduce(or_, (one.modifiers for one in settings)), settings[0].relatives)
                kind = next((one.kind for one in inside if one.kind), "") or self._wider(inside)
                yield Hit(inside[0].start, max(one.end for one in inside), sentence, setting, kind)

    def _paths(
        self, options: dict[Piece, list[tuple[Stretch, ...]]], at: int, may_lack_side: bool
    ) -> Iterator[tuple[Stretch, ...]]:
        if at == self._sought.length:
            yield ()
        for piece in (one for one in self._sought.pieces if one.first == at):
            implied = [(Stretch(0, 0, SIDE, side),) for side in _sides_of(piece) if may_lack_side]
            for own in options[piece] or implied:
                yield from (own + rest for rest in self._paths(options, piece.end, may_lack_side))

    def _options(
        self, piece: Piece, found: list[Word], placing: list[Word], sentence: Span
    ) -> Iterator[tuple[Stretch, ...]]:
        for one in (one for one in self._mentions if one.sentence == sentence):
            for key in sorted(piece.concepts.keys() & one.named.keys, key=piece.narrower.__contains__)[:1]:
                verdict = _verdict(one.named, phrase) if (phrase := piece.concepts[key]) else Verdict.SAME
                kind = "" if verdict is Verdict.SAME and key not in piece.narrower else one.named.names[-1].lower()
                yield from [(Stretch(one.start, one.end, "F", kind, is_mention=True),)] * (verdict >= Verdict.PAST)
        for wording in self._wordings[piece]:
            for own in islice(product(*(self._places(slot, found, placing) for slot in wording)), _MOST_TRIED):
                kind = " ".join(self._text[one.start : one.end] for one in own).lower() * (wording in piece.narrower)
                yield tuple(one._replace(kind=kind) for one in own)

    def _places(self, slot: Slot, found: list[Word], placing: list[Word]) -> list[Stretch]:
        inside = [one for one in self._runs(slot, found) if one.start in self._contexts]
        return inside + [one for one in self._runs(slot, placing) if one.role in (SIDE, SITE)]

    def _runs(self, slot: Slot, found: list[Word]) -> Iterator[Stretch]:
        starting = _by_first_key(slot)
        for at, word in enumerate(found):
            for run in (run for key in word.keys for run in starting.get(key, ())):
                own = found[at : at + len(run)]
                is_whole = len(own) == len(run) and all(key in one.keys for key, one in zip(run, own, strict=True))
                if is_whole and _WITHIN_A_RUN.fullmatch(self._text, word.start, own[-1].end):
                    yield Stretch(word.start, own[-1].end, word_classes().get(own[-1].keys[0], "w"))

    def _classes(self, start: int, end: int, are_own_sites_plain: bool = False) -> str:
        """The words between two places, a letter each."""
        letters = []
        for token in _IN_A_GAP.findall(self._text, start, end):
            key = "" if token in _SIGNS or token.isdigit() else word_keys(token)[0]
            letter = word_classes().get(key, "w") if key else _SIGNS.get(token, "")
            letters.append("w" if are_own_sites_plain and letter == SITE and key in self._used else letter)
        return "".join(letters)

    def _belong_together(self, stretches: list[Stretch], sentence: Span, label: Span | None) -> bool:
        outermost = [one for one in stretches if not any(_holds(other, one) for other in stretches)]
        for left, right in pairwise(outermost):
            if right.start < left.end:
                return False
            is_labelled = label and left.start < sentence[0] <= right.start
            gap = self._classes(left.end, label[1], True) + ":" if label and is_labelled else ""
            gap += self._classes(sentence[0] if is_labelled else left.end, right.start, ":" in gap)
            gap = "P" if self._is_appended(left, right, sentence) else gap
            if not _gap_pattern(left.role, right.role).fullmatch(gap) or self._parts_them(left, right, gap, sentence):
                return False
        return True

    def _is_appended(self, left: Stretch, right: Stretch, sentence: Span) -> bool:
        """As the place is in "Fracture, left foot"."""
        is_after_a_comma = right.role == SIDE and self._text[left.end : right.start] == ", "
        return is_after_a_comma and bool(_SIDED_SITE.fullmatch(self._classes(right.start, sentence[1])))

    def _is_placed(self, stretches: Sequence[Stretch], sentence: Span) -> bool:
        """A sentence that has a side and a site of its own takes no side from a label."""
        if not all(one.end for one in stretches):
            return self._is_only_side(stretches, sentence)
        is_borrowed = any(one.role == SIDE and one.start < sentence[0] for one in stretches)
        return not (is_borrowed and _SIDED_SITE.search(self._classes(*sentence)))

    def _is_its_opposite(self, stretches: list[Stretch]) -> bool:
        """As "non-Hodgkin lymphoma" is of "Hodgkin lymphoma"."""
        asked = self._sought.stems
        negated = _NON.findall(self._text, stretches[0].start, max(one.end for one in stretches))
        return key_of("non") not in asked and any(key_of(one) in asked for one in negated)

    def _parts_them(self, left: Stretch, right: Stretch, gap: str, sentence: Span) -> bool:
        """Whether one of them goes with another word, as "pain" does in "back pain and numbness in the legs"."""
        before = self._classes(max(sentence[0], left.start - 30), left.start, True)[-1:] if left.start else ""
        after = self._classes(right.end, min(sentence[1], right.end + 60), True)
        if right.role == SIDE:
            return left.role == SITE and after.startswith(SITE)
        if not {"C", "W", ":"} & set(gap):
            return False
        if left.role in (SIDE, SITE) and right.role not in (SIDE, SITE):
            is_elsewhere = re.match("(C+w?F)*w{0,2}P[wP]{0,3}[SB]" if ":" not in gap else "w?Pw?S", after)
            return bool(is_elsewhere or (right.kind and right.is_mention and ":" not in gap))
        is_last_in_a_list = right.role == SITE and "C" in gap.partition("P")[2] and after.startswith("F")
        is_elsewhere_already = (
            left.role not in (SIDE, SITE) and (before == SITE or (left.kind and left.is_mention)) and gap[0] == "C"
        )
        return bool(is_last_in_a_list or is_elsewhere_already)

    def _is_only_side(self, stretches: Sequence[Stretch], sentence: Span) -> bool:
        """Whether the sentence names no side, and the note has that part of the body only on the side asked."""
        asked = {one.kind for one in stretches if not one.end}
        sites = [self._text[one.start : one.end] for one in stretches if one.role == SITE]
        if not sites or SIDE in self._classes(*sentence):
            return False
        pattern = rf"(?i)\b(left|right|bilateral)\b[ -](?:\w+ ){{0,2}}{re.escape(sites[-1])}"
        return {side.lower() for side in re.findall(pattern, self._text)} == asked

    def _are_meant(self, stretches: list[Stretch]) -> bool:
        """Whether none of the words is part of another thing's name, as "edema" is of "pulmonary edema"."""
        words_of_the_thing = [one for one in stretches if one.role not in (SIDE, SITE, "Q")]
        if not words_of_the_thing and self._sought.length > len(stretches):
            return False
        if self._sought.category in (Category.HABIT, Category.VACCINE, Category.ALLERGEN):
            return True
        if self._is_its_opposite(stretches):
            return False
        covering = {self._covering(one.start, one.end) for one in words_of_the_thing if not one.is_mention}
        return all(self._is_meant(mention, stretches) for mention in covering if mention)

    def _is_meant(self, mention: Found, stretches: list[Stretch]) -> bool:
        inside = [one for one in stretches if one.start < mention.end and mention.start < one.end]
        is_drug, wants_drug = mention.named.domain == "medication", self._sought.category is Category.DRUG
        if any(one.is_mention for one in inside):
            return True
        if is_drug != wants_drug and len(inside) == len(stretches):
            return False
        phrase = Phrase(words(" ".join(self._text[one.start : one.end] for one in inside)))
        if set(words(self._text[mention.start : mention.end])) <= set(phrase.words):
            return True
        entry = mention.named.entry
        is_its_head = inside[-1].end >= mention.end and not rules_out(phrase, entry.profile, entry.read_as)
        return is_its_head or _verdict(mention.named, phrase) >= Verdict.PAST

    def _wider(self, stretches: list[Stretch]) -> str:
        """The name of a mention that says more than these words do."""
        start, end = stretches[0].start, max(one.end for one in stretches)
        for one in filter(None, (self._covering(own.start, own.end) for own in stretches)):
            beyond = stems_of(f"{self._text[one.start : start]} {self._text[end : one.end]}")
            if set(beyond) - listed("optional") - listed("habit_is_over"):
                return one.named.names[-1].lower()
        return ""


@lru_cache(maxsize=1024)
def _wordings_with(sought: Sought, keys: frozenset[str]) -> tuple[dict[Piece, list[Wording]], frozenset[str]]:
    """Those that a note with these keys may have, and their keys."""
    fitting = {piece: piece.fitting(keys) for piece in sought.pieces}
    return fitting, keys.intersection(
        key for own in fitting.values() for one in own for slot in one for run in slot for key in run
    )


def _holds(outer: Stretch, inner: Stretch) -> bool:
    is_inside = outer.start <= inner.start and inner.end <= outer.end and outer != inner
    return is_inside and (outer.is_mention > inner.is_mention or outer.end - outer.start > inner.end - inner.start)


def _sides_of(piece: Piece) -> list[str]:
    runs = (run for wording in piece.wordings for slot in wording for run in slot)
    return [run[0] for run in runs if run in (("left",), ("right",)) and piece.end == piece.first + 1]


@lru_cache(maxsize=4096)
def _by_first_key(slot: Slot) -> dict[str, list[Keys]]:
    found: dict[str, list[Keys]] = {}
    for run in sorted(filter(None, slot)):
        found.setdefault(run[0], []).append(run)
    return found


@cache
def _gap_pattern(left: str, right: str) -> re.Pattern[str]:
    lefts, rights = ((role, *"*" * (role not in (SIDE, SITE))) for role in (left, right))
    names = (f"{first} {second}" for first in lefts for second in rights)
    return re.compile(next((RULES["gaps"][name] for name in names if name in RULES["gaps"]), ""))
