"""Multiplies marked questions: other names, times and numbers, more constructions, asides, typos and clipped forms."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fhirqa.normalizer.vocabulary.terminology import read_terms
from fhirqa.package_data import phrases, read_toml
from fhirqa.qa.parsing.roles import (
    ASIDE,
    BEYOND,
    NAMES,
    OF_A_POPULATION,
    STAYS,
    UNANSWERABLE,
    UNMARKED,
    YES_OR_NO,
    Sort,
)
from fhirqa.qa.training.reader.criteria import Criteria
from fhirqa.qa.training.reader.marked import MarkedQuestion, Piece, record_names

_RULES = read_toml("qa/data/generator.toml")
_LISTS = {name: phrases(listing) for name, listing in _RULES["lists"].items()}
_LISTS["openers_of_one"] += _LISTS["openers"]
_CHANCE: dict[str, float] = _RULES["chances"]
_PERSON = re.compile(r"(?i)\b(?:she|he|(?:the |this )?patient(?: \d+)?)\b(?!['’])")
_OWNER = re.compile(r"(?i)\b(?:his|(?:the )?patient(?: \d+)?['’]s)\b")
_DETERMINER = re.compile(r"(?i)\b(?:an?|any|the|her|his|my) $")
_ENDING = re.compile(r"[\s?.!]*$")
_Pieces = list[Piece]


class Generator:
    def __init__(self, questions: Sequence[MarkedQuestion], seed: int = 0) -> None:
        self._questions, self._random = list(questions), random.Random(seed)
        self._texts: dict[str, list[str]] = defaultdict(list)
        # Asides, by whether their question was about a population, and whether they came first.
        self._sentences: dict[tuple[bool, bool], list[str]] = defaultdict(list)
        for question in questions:
            for piece in question.pieces:
                self._texts[piece.role].append(piece.text)
            for is_first, pieces in ((True, question.pieces), (False, question.pieces[::-1])):
                edge = next(one for one in pieces if one.text.strip(" ?.!") or one is pieces[-1])
                self._sentences[question.sort in OF_A_POPULATION, is_first] += [edge.text] * (edge.role == ASIDE)
        # There are fewer of these, and each can be varied in more ways.
        self._questions += [one for one in questions if one.sort in OF_A_POPULATION] * _RULES["population_repeats"]
        self._criteria = Criteria(questions, self._random)
        self._terms = {
            role: [name.removeprefix("~") for term in read_terms(file) for name in term.names]
            for role, file in _RULES["term_files"].items()
        }
        for kind, record, phrase in record_names():
            self._terms.get(_RULES["record_kinds"].get(kind, ""), []).extend((record, phrase))
        self._stories = [MarkedQuestion.parse(f"value: {line}").pieces for line in _RULES["stories"]]
        self._scopes = [MarkedQuestion.parse(f"value: {line}").pieces for line in _RULES["scopes"]]
        self._clauses = [text for text in self._texts[BEYOND] if text.split()[0].lower() in _LISTS["clause_openers"]]

    def __iter__(self) -> Iterator[MarkedQuestion]:
        """Without end, each question once in a round."""
        while True:
            self._random.shuffle(self._questions)
            yield from map(self.varied, self._questions)

    def _happens(self, change: str) -> bool:
        return self._random.random() < _CHANCE[change]

    def varied(self, question: MarkedQuestion) -> MarkedQuestion:
        is_of_many = question.sort in OF_A_POPULATION
        pieces = self._criteria.varied(question.pieces) if is_of_many else list(question.pieces)
        pieces = [self._refilled(one, is_of_many) if one.text else one for one in pieces]
        if is_of_many and self._happens("listing"):
            pieces = self._coordinated(pieces, Sort.EVER)
        if question.sort not in UNANSWERABLE | {Sort.SAME}:
            pieces = self._coordinated(pieces, question.sort) if self._happens("coordination") else pieces
            pieces = self._as_a_story(pieces) if self._happens("story") else self._extended(pieces)
            if question.sort not in YES_OR_NO and self._happens("clipping"):
                pieces = [one if one.role else Piece(self._clipped(one.text)) for one in pieces]
        pieces = self._framed(pieces, question.sort)
        if self._happens("typos"):
            at = self._random.choices(range(len(pieces)), [len(one.text) + 0.1 for one in pieces])[0]
            pieces[at] = replace(pieces[at], text=self._mistyped(pieces[at].text))
        if self._happens("no_punctuation"):
            pieces = [one if one.role else replace(one, text=re.sub(r"[?.!,]( |$)", r"\1", one.text)) for one in pieces]
        return MarkedQuestion(question.sort, tuple(pieces))

    def _refilled(self, piece: Piece, is_of_many: bool = False) -> Piece:
        choose, text = self._random.choice, piece.text
        if is_of_many and piece.role in (UNMARKED, ASIDE):
            return Piece(self._criteria.reworded(text), piece.role)
        if piece.role in NAMES and self._happens("name"):
            text = self._name(piece.role)
        elif piece.role in _LISTS["interchangeable"] and self._happens("synonym"):
            text = choose(self._texts[piece.role])
        elif not piece.role and self._happens("person"):
            someone = choose(_LISTS["persons"]).format(id=self._random.randrange(10 ** self._random.randint(4, 8)))
            text = _OWNER.sub(f"{someone}'s", _PERSON.sub(someone, text))
        if piece.role in _LISTS["numeric"] and self._happens("number"):
            text = re.sub(r"\d+", lambda digits: self._number_like(digits[0]), text)
        return Piece(text, piece.role)

    def _name(self, role: str) -> str:
        is_term = role in self._terms and self._happens("term")
        return self._random.choice(self._terms[role] if is_term else self._texts[role])

    def _number_like(self, digits: str) -> str:
        if len(digits) == 4:
            return str(
                self._random.randint(1960, 2029) if self._happens("number") else self._random.randint(2100, 2210)
            )
        return str(self._random.randint(1, 2 * int(digits) + 2)).zfill(len(digits) * digits.startswith("0"))

    def _coordinated(self, pieces: _Pieces, sort: Sort) -> _Pieces:
        named = [at for at, one in enumerate(pieces) if one.role in self._terms]
        if not named:
            return pieces
        at, joint = (
            self._random.choice(named) if sort is Sort.EVER else named[0],
            self._random.choice(("and", "or") if sort in YES_OR_NO else ("and",)),
        )
        role = pieces[at].role
        more = [Piece(", "), Piece(self._name(role), role)] * (self._random.random() < 1 / 3)
        last = [Piece(" "), Piece(joint, joint), Piece(" "), Piece(self._name(role), role)]
        return [*pieces[: at + 1], *more, *last, *pieces[at + 1 :]]

    def _extended(self, pieces: _Pieces) -> _Pieces:
        """With a time, a stay or a landmark that it lacked, or with a clause that spoils it."""
        roles = {one.role for one in pieces}
        if ASIDE in roles or "ever" in roles or roles.isdisjoint(NAMES):
            return pieces
        if "date" not in roles and self._happens("date"):
            added = [Piece(self._random.choice(self._texts["date"]), "date")]
        elif roles.isdisjoint(STAYS | {"before", "after", "during", "from"}) and self._happens("scope"):
            added = [self._refilled(one) for one in self._random.choice(self._scopes)]
        elif self._happens("beyond"):
            added = [Piece(self._random.choice(self._clauses), BEYOND)]
        else:
            return pieces
        if self._happens("fronting"):
            return [*added, Piece(", "), *pieces]
        return _appended(pieces, [Piece(" "), *added])

    def _as_a_story(self, pieces: _Pieces) -> _Pieces:
        """With its one name in an earlier sentence, and a pronoun in its place."""
        named = [at for at, one in enumerate(pieces) if one.role in NAMES]
        if len(named) != 1 or not named[0] or any(one.role == ASIDE for one in pieces):
            return pieces
        at, name = named[0], pieces[named[0]]
        if name.role not in self._terms or pieces[at - 1].role or len(pieces[at - 1].text.split()) < 2:
            return pieces
        story = [name if one.role == "test" else one for one in self._random.choice(self._stories)]
        pronoun = _DETERMINER.sub("", pieces[at - 1].text) + self._random.choice(_LISTS["pronouns"])
        return [*story, Piece(" "), *pieces[: at - 1], Piece(pronoun), *pieces[at + 1 :]]

    def _framed(self, pieces: _Pieces, sort: Sort) -> _Pieces:
        choose, is_of_many = self._random.choice, sort in OF_A_POPULATION
        if sort is Sort.EVER and self._happens("form_field"):
            pieces = _appended(pieces, [Piece(f" {choose(_LISTS['yes_or_no'])}")])
        if self._happens("opener"):
            pieces = [
                Piece(
                    f"{choose(_LISTS['openers' if is_of_many else 'openers_of_one'])}{choose((' ', ', ', ': ', ' - '))}"
                ),
                *pieces,
            ]
        if not is_of_many and self._happens("gossip"):
            gossip = choose(_LISTS["gossip"]).format(self._name("problem"), self._name("drug"), self._name("procedure"))
            pieces = [Piece(gossip, ASIDE), Piece(choose((". ", ", "))), *pieces]
        if self._happens("aside"):
            pieces = [
                Piece(choose(self._sentences[is_of_many, True]), ASIDE),
                Piece(choose((". ", ", ", " - "))),
                *pieces,
            ]
        if self._happens("aside"):
            pieces = [*_appended(pieces, []), Piece(" "), Piece(choose(self._sentences[is_of_many, False]), ASIDE)]
        return pieces

    def _clipped(self, text: str) -> str:
        return re.sub(r"[\w'’]+ ?", lambda word: word[0] * (word[0].strip().lower() not in _LISTS["clippable"]), text)

    def _mistyped(self, text: str) -> str:
        places = [word.start() + at for word in re.finditer(r"[A-Za-z]{5,}", text) for at in range(1, len(word[0]) - 1)]
        if not places:
            return text
        at = self._random.choice(places)
        slips = (text[at + 1], text[at + 1] + text[at], text[at] + text[at : at + 2])
        vowel = self._random.choice("aeiou") + text[at + 1]
        return text[:at] + self._random.choice([*slips, *[vowel] * (text[at] in "aeiou")]) + text[at + 2 :]


def _appended(pieces: _Pieces, added: _Pieces) -> _Pieces:
    """Before the closing punctuation. With nothing to add, it only sees to it that there is some."""
    *body, last = pieces
    ending = _ENDING.search(last.text) if not last.role else None
    stop = ending[0] if ending else ""
    return [*body, replace(last, text=last.text.removesuffix(stop)), *added, Piece(stop or "?" * (not added))]
