"""Reads a term, with its columns and its panel, as a query."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from fhirqa.mapper.loinc.building import PLURAL, PLURAL_SHARE
from fhirqa.mapper.loinc.lexicon import LABORATORY, OTHER, REGION, UNSAID, Meaning, Rule, Words, stems
from fhirqa.mapper.loinc.units import meaning_of_units
from fhirqa.mapper.methods.query import Phrase, Query, Source
from fhirqa.mapper.methods.remarks import remark_in
from fhirqa.mapper.methods.scanning import Scanner
from fhirqa.mapper.terms import Term
from fhirqa.normalizer.text.words import stem

Values = list[tuple[str, str]]

_ASIDE_WEIGHT = 0.35  # of words in brackets, which often only repeat or comment
_NAMING_WEIGHT = 0.3  # a term with no heavier phrase names nothing, as "Result" and "Total" do
_ASIDE = re.compile(r"\(([^()]*)\)?")
_RATIO = re.compile(r"\w\s*(?:[/:]|\bto\b)\s*\w", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class _Panel:
    query: Query
    values: dict[str, str]
    defaults: Meaning


class QueryReader:
    def __init__(self, scanner: Scanner) -> None:
        self.scanner, self._lexicon = scanner, scanner.shelf.lexicon
        self._is_laboratory = self._lexicon.field == LABORATORY
        self._column = lru_cache(1 << 12)(self._values_in)
        self._panel = lru_cache(1 << 12)(self._read_panel)

    def read(self, term: Term, hints: tuple[Meaning, ...] = ()) -> Query:
        """`hints` fill in what the term does not say."""
        query, name = Query(), term.name
        if self._is_laboratory:
            query.is_ratio = bool(_RATIO.search(name))
            query.remark, name = remark_in(term)
        meanings = self._read_name(query, name) + [
            self._column(one) for one in (term.specimen, term.method, term.category)
        ]
        said = [value for meaning in meanings for value in meaning.values]
        # The name knows better than the modality column: a PET series is often filed under CT.
        meanings += Meaning(defaults=self._column(term.modality).values), *hints
        panel = self._panel(term.panel if self._is_laboratory and (name or not query.remark) else "")
        if panel.query.phrases:
            self._take_words(query, panel.query)
        self._settle(query, said, panel, meanings)
        if term.units is not None and self._is_laboratory:
            self._read_units(query, term.units, said)
        self._apply_rules(query, meanings)
        if not query.phrases:  # "Urine volume", "Blood": what looked like an axis is the subject
            query.phrases = [self.scanner.phrase((token,), None, 1.0) for token in self._lexicon.tokens(name)]
        return query

    def literal(self, term: Term) -> tuple[dict[str, list[Words]], dict[str, str]]:
        """The term's words with their synonyms, and the axes that it states outright."""
        words = {}
        said: Values = []
        for tokens, meaning in self.scanner.scan(self.scanner.tidied(term.name)):
            said += meaning.values if meaning else ()
            if meaning.readings if meaning else stem(tokens[0]) not in self._lexicon.stop:
                words[" ".join(tokens)] = [tuple(map(stem, tokens)), *(meaning.readings if meaning else ())]
        said += [
            value for column in (term.specimen, term.method, term.modality) for value in self._column(column).values
        ]
        axes = self._lexicon.axes
        return words, {axis: axes[axis].first(_of(axis, said)) for axis, _ in said}

    def names_specimen(self, term: Term) -> bool:
        return bool(self._column(term.specimen).values)

    def stated(self, text: str) -> set[str]:
        """The regions, and the `axis:value`s, that a sentence of a report names."""
        query = self.read(Term(text))
        values = {f"{axis}:{value}" for axis, value in query.values.items() if value != UNSAID}
        return values | {fact for fact in query.facts if self._lexicon.classes.get(fact) == REGION}

    def _read_name(self, query: Query, name: str) -> list[Meaning]:
        name = self.scanner.tidied(name)
        pieces = [(_ASIDE.sub(" ", name), 1.0), *((aside, _ASIDE_WEIGHT) for aside in _ASIDE.findall(name))]
        meanings = []
        for text, share in pieces if self._is_laboratory else [(name, 1.0)]:
            for tokens, meaning in self.scanner.scan(text):
                self._add(query, tokens, meaning, share)
                meanings.append(meaning or Meaning())
        return meanings

    def _read_panel(self, name: str) -> _Panel:
        """What follows "with reflex to" is done later, if at all. Of that, only the specimen counts."""
        query, (first, *later) = Query(), re.split(self._lexicon.word_rules.get("reflex", "$^"), name, maxsplit=1)
        meanings = self._read_name(query, first)
        said = [value for meaning in meanings for value in meaning.values]
        for meaning in self._read_name(Query(), "".join(later)):
            said += [value for value in meaning.values if value[0] == "specimen"]
        values = {name: axis.of_panel(_of(name, said)) for name, axis in self._lexicon.axes.items()}
        defaults = tuple(value for meaning in meanings for value in meaning.defaults if value[0] != "property")
        return _Panel(query, {name: one for name, one in values.items() if one != UNSAID}, Meaning(defaults=defaults))

    def _take_words(self, query: Query, panel: Query) -> None:
        own = {word for phrase in query.phrases for words, _ in phrase.readings[:3] for word in words}
        new = [one for one in panel.phrases if not one.readings or not own.issuperset(one.readings[0][0])]
        query.facts.update(f"panel:{fact}" for fact in panel.facts if ":" not in fact or fact.startswith("class:"))
        query.facts.add("ordered:alone" if len(new) < len(panel.phrases) else "ordered:together")
        if any(phrase.weight > _NAMING_WEIGHT or not phrase.is_known for phrase in query.phrases):
            query.panel = [one for one in new if one.readings and one.text]
        else:
            query.phrases += [replace(one, is_decisive=False) for one in new]
            query.allowed |= panel.allowed
            query.facts |= panel.facts

    def _settle(self, query: Query, said: Values, panel: _Panel, meanings: list[Meaning]) -> None:
        """The term's own word, else its panel's, else what is usual."""
        defaults = [value for meaning in (*meanings, panel.defaults) for value in meaning.defaults]
        for name, axis in self._lexicon.axes.items():
            if stated := _of(name, said):
                query.set_axis(name, axis.first(stated), Source.STATED)
            elif name in panel.values:
                query.set_axis(name, panel.values[name], Source.PANEL)
                query.facts.add(f"inherited:{name}")
            elif axis.counts and not _of(name, defaults):
                named = [word for phrase in query.phrases for words, _ in phrase.readings[:1] for word in words]
                query.set_axis(name, self._lexicon.counted(axis, named), Source.ASSUMED)
            else:
                query.set_axis(name, axis.first(_of(name, defaults)), Source.ASSUMED)
        query.facts.update(
            f"said:{value}" for axis, value in query.values.items() if query.sources[axis] != Source.ASSUMED
        )

    def _read_units(self, query: Query, units: str, said: Values) -> None:
        """Units outrank the name's word for the property. The rules may undo that, as they do for "Qual"."""
        meaning = meaning_of_units(units)
        self._imply(query, meaning)
        for _, value in meaning.values + meaning.defaults:
            query.facts.add(f"units:{value}")
            if meaning.values and not (value == "qualitative" and _of("property", said)):
                query.set_axis("property", value, Source.STATED)
            elif query.values["property"] == UNSAID:
                query.set_axis("property", value, Source.ASSUMED)

    def _apply_rules(self, query: Query, meanings: list[Meaning]) -> None:
        if not query.has_region:
            # The last hint is the most exact: a protocol's own name follows its folder's.
            fallback = next((meaning.fallback for meaning in reversed(meanings) if meaning.fallback), ())
            self._imply(query, Meaning((fallback,) if fallback else ()))
        for rule in self._lexicon.rules:
            if rule.holds(query.facts):
                self._apply(query, rule)

    def _apply(self, query: Query, rule: Rule) -> None:
        self._imply(query, rule.then)
        for axis, value in rule.then.defaults:
            if query.values[axis] == UNSAID:
                query.set_axis(axis, value, Source.ASSUMED)
        for axis, value in rule.then.values:
            # A conclusion is as sure as the least sure of its grounds.
            grounds = (query.sources.get(fact.partition(":")[0], Source.STATED) for fact in rule.when if ":" in fact)
            query.set_axis(axis, value, max(grounds, default=Source.STATED))

    def _imply(self, query: Query, meaning: Meaning) -> None:
        query.allowed.update(meaning.allowed)
        if self._is_laboratory:
            query.facts.update(meaning.allowed)
        for word in (word for reading in meaning.readings for word in reading if word not in query.facts):
            self._add(query, (word,), None, 1.0)

    def _values_in(self, column: str) -> Meaning:
        words = stems(" ".join(self._lexicon.tokens(column)))
        found = (meaning for _, _, meaning in self._lexicon.axis_phrases.scan(words) if meaning)
        values, axes = (value for meaning in found for value in meaning.values), self._lexicon.axes
        return Meaning(values=tuple((axis, axes[axis].in_column.get(value, value)) for axis, value in values))

    def _add(self, query: Query, tokens: Words, meaning: Meaning | None, share: float) -> None:
        words = tuple(map(stem, tokens))
        if meaning:
            query.allowed.update(meaning.allowed)
            query.facts.update(meaning.allowed)
        if meaning and not meaning.readings:
            query.allowed.update(words)
        elif meaning or words[0] not in self._lexicon.stop:
            phrase = self.scanner.phrase(tokens, meaning, share)
            meant = phrase.readings[0][0] if phrase.readings and phrase.is_known else words
            if not query.facts.issuperset(meant) or query.allowed.issuperset(meant):  # said once is enough
                query.phrases.append(phrase)
                if (plural := f"{tokens[0]}{PLURAL}") in self.scanner.shelf.words:
                    query.phrases.append(Phrase("", PLURAL_SHARE, (((plural,), 1.0),)))
            else:
                query.allowed.update(word for reading, _ in phrase.readings for word in reading)
            query.facts.update(meant)
            if share == 1:
                query.facts.update(f"class:{self._lexicon.classes.get(word, OTHER)}" for word in meant)


def _of(axis: str, values: Values) -> list[str]:
    return [value for own, value in values if own == axis]
