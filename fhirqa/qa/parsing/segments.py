"""Sorts a question's words into the concept, the lexicon's triggers, and what is not understood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from fhirqa.normalizer.linking.catalogue import Catalogue
from fhirqa.normalizer.linking.profile import OPTIONAL
from fhirqa.normalizer.linking.verify import CLINICAL_WORDS, Phrase
from fhirqa.normalizer.models.encoder import Encoder
from fhirqa.normalizer.text.words import LETTERED, NEGATED, TOKEN, stem, words
from fhirqa.normalizer.vocabulary.terminology import LONGEST_NAME, terminology
from fhirqa.qa.parsing.lexicon import END, START, Cue, Meaning, lexicon
from fhirqa.qa.parsing.mending import joined, known_words, mend
from fhirqa.qa.parsing.taggers import Token, tag
from fhirqa.qa.parsing.tags import Tag

_AUXILIARIES = {"is", "was", "were", "are", "did", "does", "has", "have", "had"}
_WITHIN_NAMES, _ORDINALS = {"due"}, {"first", "second", "third"}
_NEVER_FIRST, _NEVER_LAST = {"history", "family", "allergy", "allergic", "patient"}, ("allergy", " plan", " vaccine")
_A_TEST = {"test", "tests", "testing"}
_PATIENT_SHORTHAND = {"pt", "pts"}


@dataclass(frozen=True, slots=True)
class Trigger:
    text: str
    start: int
    end: int
    meaning: Meaning


@dataclass(frozen=True)
class Segments:
    question: str
    tags: tuple[Tag, ...]
    triggers: tuple[Trigger, ...]
    concept: tuple[Token, ...]
    respelled: tuple[tuple[str, str], ...]
    leftover: tuple[Token, ...] = ()  # unknown words outside a concept whose span was given
    names: tuple[tuple[int, int], ...] = ()  # where the question spells out a name in the chart

    @cached_property
    def marks(self) -> frozenset[str]:
        """What some reading of its words holds."""
        return frozenset(item for one in self.triggers for reading in one.meaning.readings for item in reading.items)

    @property
    def has_selector(self) -> bool:
        return bool(self.marks & {"latest", "earliest", "max", "min"}) or any(
            one.role == "ordinal" for one in self.tags
        )

    @property
    def is_about_the_end(self) -> bool:
        return "is_healed" in self.marks or "end_time" in self.marks

    @property
    def names_a_thing(self) -> bool:
        return not (CLINICAL_WORDS | OPTIONAL).issuperset(self.phrase.words) or bool(
            terminology().named(self.phrase.words)
        )

    @cached_property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(cue.within for cue, _ in self.cues if cue.within))

    @property
    def spelling(self) -> str:
        """From the concept's first word to its last."""
        return self.question[self.concept[0].start : self.concept[-1].end] if self.concept else ""

    def without_blockers(self) -> "Segments":
        return replace(self, triggers=tuple(one for one in self.triggers if one.meaning.readings))

    @property
    def blocked(self) -> list[Trigger]:
        return [trigger for trigger in self.triggers if not trigger.meaning.readings]

    @cached_property
    def cues(self) -> list[tuple[Cue, str]]:
        cues = [(trigger.meaning.cue, trigger.text) for trigger in self.triggers if trigger.meaning.cue]
        if any(text in _A_TEST for _, text in cues):
            cues = [(cue, text) for cue, text in cues if cue.name != "given"]
        # A lab test is one, whether it was "received", "given" or "done".
        return (
            [pair for pair in cues if pair[0].within or pair[0].firm or pair[0].key]
            if any(cue.within for cue, _ in cues)
            else cues
        )

    @property
    def is_past(self) -> bool:
        return any(word in lexicon().past_tense for trigger in self.triggers for word in trigger.text.split())

    @cached_property
    def phrase(self) -> Phrase:
        context = frozenset(word for trigger in self.triggers for word in words(trigger.text))
        if any(cue.name == "family" for cue, _ in self.cues):
            context = context.union(words("family history fh"))
        return Phrase(words(" ".join(token.text for token in self.concept)), context)

    @property
    def concept_text(self) -> str:
        """The concept as it was typed, with the small words inside it."""
        if any(
            start <= self.concept[0].start and self.concept[-1].end <= end for start, end in self.names if self.concept
        ):
            return self.spelling + ")" * (self.spelling.count("(") - self.spelling.count(")"))
        pieces: list[str] = []
        for before, token in zip((None, *self.concept), self.concept, strict=False):
            gap = self.question[before.end : token.start] if before else ""
            pieces += [
                gap if gap.strip().lower() in ("", "-", "/", "of", "in", "to", "for") else " ",
                self.question[token.start : token.end],
            ]
        return "".join(pieces)


def segment(
    question: str,
    catalogue: Catalogue,
    encoder: Encoder,
    patient_names: tuple[str, ...] = (),
    spans: Sequence[tuple[int, int]] = (),
    only_spans: bool = False,
) -> Segments:
    """What lies in `spans` belongs to the concept; with `only_spans`, nothing else does."""
    read = partial(_segment, question, catalogue, encoder, patient_names, spans, only_spans)
    found = read(of_stays=False)
    return read(of_stays=True) if any(one.may_be_subject for one in found.tags) and _is_of_stays(found) else found


def _is_of_stays(segments: Segments) -> bool:
    """Whether nothing but a stay is left to ask about."""
    if not segments.concept:
        nouns = [one.meaning.cue for one in segments.triggers if one.meaning.cue]
        return all(cue.within == "admission" or cue.name == "visit" for cue in nouns)
    named = terminology("encounter").named(segments.phrase.words)
    return named == {"inpatient"} or bool(terminology("person").named(segments.phrase.words) & {"discharge"})


def _segment(
    question: str,
    catalogue: Catalogue,
    encoder: Encoder,
    patient_names: tuple[str, ...],
    spans: Sequence[tuple[int, int]],
    only_spans: bool,
    of_stays: bool,
) -> Segments:
    known = known_words()
    own_names = tuple(word for name in patient_names for word in name.split() if word.lower() not in known)
    names = (
        () if only_spans else tuple(span for span in catalogue.names_in(question) if _is_a_name(question[slice(*span)]))
    )
    spans = [*spans, *names]
    tags, tokens = tag(question, own_names, names, of_stays)
    articles, shorthand = lexicon().articles, lexicon().shorthand
    tokens = [replace(one, text=word) for one in tokens for word in shorthand.get(one.text, one.text).split()]
    tokens = [
        token
        for before, token in zip((None, *tokens), tokens, strict=False)
        if token.text not in articles
        or (token.text == "a" and before and before.text in LETTERED and question[before.end : token.start] in " -")
    ]
    tokens, respelled = mend(joined(tokens, catalogue), catalogue, encoder)
    if sum(token.text not in lexicon().words for token in tokens) > 1:
        tokens = [
            token
            for token in tokens
            if token.text not in _PATIENT_SHORTHAND or question[token.start : token.end] == "PT"
        ]
    given = {index for index, one in enumerate(tokens) if any(start <= one.start < end for start, end in spans)}
    named = given if only_spans and given else given | _in_names(tokens, given)
    after_last = TOKEN.search(question, tokens[-1].end) if tokens else None
    ends = not after_last or any(one.role == "time" and one.start == after_last.start() for one in tags)
    triggers, concept = _triggers(question, tokens, named, ends)
    if only_spans and given:
        leftover = tuple(one for one in concept if tokens.index(one) not in given)
        return Segments(
            question,
            tuple(tags),
            tuple(triggers),
            tuple(tokens[index] for index in sorted(given)),
            tuple(respelled),
            leftover,
        )
    triggers, concept = _absorb(triggers, concept, catalogue)
    if not concept and not any(trigger.meaning.is_noun for trigger in triggers):
        is_scoped = any(one.role == "stay" for one in tags)  # then "length of stay" is of that stay, whatever its class
        if any((own := one.meaning.alone) and own.cue and not (is_scoped and own.cue.within) for one in triggers):
            triggers = [replace(one, meaning=one.meaning.alone or one.meaning) for one in triggers]
        else:
            triggers, concept = _lexicon_word_as_concept(triggers)
    return Segments(question, tuple(tags), tuple(triggers), tuple(concept), tuple(respelled), names=names)


def _is_a_name(spelled: str) -> bool:
    """A record called "History of gout" or "Lab test" does not make those words a name in every question."""
    found = TOKEN.findall(spelled.lower())
    return (
        not lexicon().words.issuperset(found)
        and found[0] not in _NEVER_FIRST
        and not spelled.lower().endswith(_NEVER_LAST)
    )


def _in_names(tokens: list[Token], given: set[int]) -> set[int]:
    """The tokens inside names of several words, where "high" or "count" is no operator. None splits a `given` one."""
    known, terms = lexicon(), terminology()
    content = [
        index
        for index, token in enumerate(tokens)
        if token.text not in known.glue or (token.text == "s" and index and tokens[index - 1].text in LETTERED)
    ]
    named: set[int] = set()
    for length in range(min(len(content), LONGEST_NAME), 1, -1):
        for start in range(len(content) - length + 1):
            run = content[start : start + length]
            texts = [tokens[index].text for index in run]
            if named.intersection(run) or not terms.named(name := words(" ".join(texts))) or len(name) < 2:
                continue
            if {run[0] - 1, run[0]} <= given or {run[-1], run[-1] + 1} <= given:
                continue
            if given.intersection(run) and all(
                (own := known.meanings.get((tokens[index].text,))) and own.cue for index in run if index not in given
            ):
                continue
            # "Hospital admission type" asks for the type.
            if (
                (onward := known.meanings.get((texts[-1], *(one.text for one in tokens[run[-1] + 1 : run[-1] + 2]))))
                and onward.cue
                and onward.cue.within
                and not _is_inert(onward)
                and run[-1] + 1 < len(tokens)
            ):
                continue
            if (
                len(set(name)) < len(name)
                or not words(texts[0])
                or not words(texts[-1])
                or {"and", "or"} & {texts[0], texts[-1]}
                or ({"and", "or"}.intersection(texts) and terms.joined.isdisjoint(terms.named(name)))
            ):
                continue
            # Word order is free, but "is her blood pressure high?" is not about "high blood pressure".
            meanings = (known.meanings.get((text,)) for text in texts)
            has_operator = any(
                meaning
                and (not meaning.readings or any(reading.items - {"ever", "onset"} for reading in meaning.readings))
                and not _is_inert(meaning)
                for meaning in meanings
            )
            if not has_operator or (name in terms.sequences and _is_unbroken(tokens[run[0] : run[-1] + 1])):
                named.update(run)
    return named


def _is_unbroken(tokens: list[Token]) -> bool:
    """ "How high has her blood pressure gone?" has no name in it either."""
    return not any(token.text in _AUXILIARIES for token in tokens)


def _is_inert(meaning: Meaning) -> bool:
    """Whether the phrase may mean nothing at all."""
    return any(not reading.needs and not reading.items - {"ever", "onset"} for reading in meaning.readings)


def _triggers(question: str, tokens: list[Token], named: set[int], ends: bool) -> tuple[list[Trigger], list[Token]]:
    """`ends` is false where a person follows the last token: "prescribed for her" asks for no reason."""
    known = lexicon()
    texts = [token.text if index not in named else "" for index, token in enumerate(tokens)]
    triggers: list[Trigger] = []
    concept: list[Token] = []
    index = 0
    while index < len(tokens):
        opens = not concept and all(_is_preamble(trigger) for trigger in triggers)
        found = None
        for length in range(min(known.longest, len(tokens) - index), 0, -1):
            key = tuple(texts[index : index + length])
            if "," in question[tokens[index].end : tokens[index + length - 1].start]:
                continue
            keys = [(START, *key)] * opens + [(*key, END)] * (ends and index + length == len(tokens)) + [key]
            if found := next((known.meanings[one] for one in keys if one in known.meanings), None):
                plain = known.meanings.get(key)
                if plain and plain.cue and not found.cue:
                    found = replace(found, cue=plain.cue)
                triggers.append(Trigger(" ".join(key), tokens[index].start, tokens[index + length - 1].end, found))
                index += length
                break
        if not found:
            concept.append(tokens[index])
            index += 1
    return triggers, concept


def _is_preamble(trigger: Trigger) -> bool:
    """ "Please," and "According to the chart," leave the question still to open."""
    return trigger.meaning.cue is None and all(
        not reading.items - {"ever"} and not reading.needs for reading in trigger.meaning.readings
    )


def _absorb(triggers: list[Trigger], concept: list[Token], catalogue: Catalogue) -> tuple[list[Trigger], list[Token]]:
    """A lexicon word joins the concept where one of the chart's names has the two side by side."""
    glue = lexicon().glue
    # "Neuropathy due to diabetes" and "second trimester" are names whatever the chart holds.
    for trigger in [
        one
        for one in triggers
        if (one.text in _WITHIN_NAMES and any(token.start < one.start for token in concept)) or one.text in _ORDINALS
    ]:
        following = next((token.text for token in concept if token.start > trigger.start), "")
        if following and (trigger.text in _WITHIN_NAMES or following in ("trimester", "degree")):
            triggers = [one for one in triggers if one is not trigger]
            added = [Token(trigger.text, trigger.start, trigger.end)] if trigger.text in _ORDINALS else []
            concept = sorted([*concept, *added], key=lambda token: token.start)
    for _ in range(2):
        parts: list[Trigger | Token] = [*concept, *(trigger for trigger in triggers if trigger.text not in glue)]
        parts.sort(key=lambda part: part.start)
        for before, part, after in zip([None, *parts], parts, [*parts[1:], None], strict=False):
            if (
                not isinstance(part, Trigger)
                or " " in part.text
                or (_is_inert(part.meaning) and not part.meaning.is_idle)
                or part.text in ("history", "hx")
            ):
                continue
            left, right = (stem(side.text) if isinstance(side, Token) else "" for side in (before, after))
            pairs = {(left, stem(part.text)), (stem(part.text), right)}
            if part.text in ("and", "or"):
                is_in_a_name = (left, right) in catalogue.word_pairs and catalogue.has_phrase(left, part.text, right)
                pairs = {(left, right)} if is_in_a_name else set()
            ends_a_name = part.meaning.may_end_a_name and isinstance(before, Token) and part.start - before.end == 1
            if (
                pairs & catalogue.word_pairs
                or (ends_a_name and not _is_a_test_or_visit(concept, catalogue))
                or (
                    part.text == "without"
                    and (catalogue.has_word(NEGATED + right) or NEGATED + right in terminology().vocabulary)
                )
            ):
                triggers = [trigger for trigger in triggers if trigger is not part]
                concept = sorted([*concept, Token(part.text, part.start, part.end)], key=lambda token: token.start)
    return triggers, concept


def _is_a_test_or_visit(concept: list[Token], catalogue: Catalogue) -> bool:
    text = " ".join(token.text for token in concept)
    in_chart = any(entry.domain == "observation" for entry in catalogue.spelled(text))
    return in_chart or any(terminology(file).named(words(text)) for file in ("observation", "encounter"))


def _lexicon_word_as_concept(triggers: list[Trigger]) -> tuple[list[Trigger], list[Token]]:
    """With nothing else to be about, "Did he fall?" is about a fall."""
    for trigger in reversed(triggers):
        if trigger.text not in lexicon().glue and len(trigger.text) > 2 and terminology().named(words(trigger.text)):
            return [other for other in triggers if other is not trigger], [
                Token(trigger.text, trigger.start, trigger.end)
            ]
    return triggers, []
