"""Made-up LOINC tables, and catalogues that name their tests as laboratories do."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from fhirqa.mapper.loinc.table import PARTS, Entry, Loinc
from fhirqa.mapper.terms import Example, Term
from fhirqa.package_data import read_toml

_EVERYDAY_RANK = 100
_SLIPS = 0.015  # the share of rows whose code is that of a neighbouring test
_EVENNESS = 2  # the higher, the more alike are the shares of their codes that subjects keep
_SETS_APART, _SAID_ANYWAY = 0.85, 0.93
_REMARKS = "remarks"


@dataclass(frozen=True, slots=True)
class Facet:
    """Something that a name may say of a test, such as its specimen. A wording has {} for the rest of the name."""

    in_name: float
    in_panel: float
    wordings: Sequence[str]
    specimen: str


@dataclass(frozen=True, slots=True)
class Test:
    entry: Entry
    family: str
    names: Sequence[str]
    facets: Sequence[Facet]
    units: Sequence[str]
    panels: Sequence[str]
    use: float


def _items(listing: str, mark: str = ";") -> list[str]:
    return [" ".join(item.split()) for item in listing.split(mark)]


class World:
    """Every test of a field that there is."""

    def __init__(self, field: str, chance: Random) -> None:
        rules = read_toml(f"mapper/training/data/{field}.toml")
        self.marks = _items(rules["marks"])
        self._facets = {name: Facet(a, b, _items(ways), c) for name, (a, b, ways, c) in rules["facets"].items()}
        self._chance, self._numbers = chance, iter(chance.sample(range(1000, 100_000), 50_000))
        self.tests = [test for name, family in rules["families"].items() for test in self._family(name, family)]

    def _family(self, name: str, family: Mapping[str, Any]) -> list[Test]:
        made = [
            (subject, code)
            for subject in _items(family["subjects"])
            for code in family["codes"]
            if self._chance.random() < code[1]
        ]
        most = max(code[2] for code in family["codes"])
        scale, tests = family["weight"] / sum(code[2] for _, code in made), []
        for subject, (form, _, use, facets, units) in made:
            formal, *local = _items(subject.removeprefix("*"), "|")
            is_everyday = subject.startswith("*") and use > most / 2
            # Much used codes tend to be old, and so to have low numbers.
            number = min(next(self._numbers) for _ in range(1 + (use > most / 4)))
            loinc = Loinc(f"{number}-0", form.format(formal))
            entry = Entry(loinc, dict.fromkeys(PARTS, ""), "", _EVERYDAY_RANK * is_everyday)
            plain = [] if name == _REMARKS else [re.sub(r" \(.*?\)", "", formal).replace(".", ", ")]
            own = [self._facets[facet] for facet in facets.split()]
            panels = _items(family.get("panels", ""))
            weight = use * scale * (2 if subject.startswith("*") else 1)
            tests.append(Test(entry, name, [*local, *local, *plain], own, _items(units, ","), panels, weight))
        return tests

    def table(self, kept: float) -> list[Entry]:
        """Of some subjects it has every code, of some a few, and of some none."""
        shares = {
            test.names[-1]: self._chance.betavariate(_EVENNESS * kept, _EVENNESS * (1 - kept)) for test in self.tests
        }
        return [test.entry for test in self.tests if self._chance.random() < shares[test.names[-1]]]


class Laboratory:
    """One site's habits: which columns it has, how long its names may be, and how it shortens them."""

    def __init__(self, world: World, chance: Random) -> None:
        self._world, self._chance = world, chance
        self._has_panels, self._has_units, self._has_specimens = (
            chance.random() < share for share in (0.7, 0.85, 0.15)
        )
        self._longest = chance.choice((24, 30, 30, 40, 60))
        self._is_upper = chance.random() < 0.25
        self._marked = chance.choice((0.02, 0.05, 0.15))

    def catalogue(self, rows: int) -> list[Example]:
        tests = self._world.tests
        return [self._row(at) for at in self._chance.choices(range(len(tests)), [test.use for test in tests], k=rows)]

    def _row(self, at: int) -> Example:
        chance, tests = self._chance, self._world.tests
        test, is_slip = tests[at], chance.random() < _SLIPS
        subject = chance.choice(test.names)
        name = self._worded(subject, test.facets, in_panel=False)
        panel = self._panel(chance.choice(tests) if test.family == _REMARKS else test, name)
        for facet in test.facets:  # what sets a test apart is seldom left out of both
            is_unsaid = not any(way.format("").strip(" ,") in f"{name} {panel}" for way in facet.wordings)
            if is_unsaid and facet.in_panel >= _SETS_APART and chance.random() < _SAID_ANYWAY:
                name = chance.choice(facet.wordings).format(name)
        if chance.random() < self._marked:
            name = chance.choice(self._world.marks).format(name)
        if panel and chance.random() < 0.02:
            name, panel = chance.choice(("Result", "Results:", "Value")), name
        term = Term(
            self._shortened(name),
            units=chance.choice(test.units) if self._has_units else None,
            specimen=next((one.specimen for one in test.facets if one.specimen), "") if self._has_specimens else "",
            panel=self._shortened(panel),
        )
        return Example(term, tests[at - is_slip].entry.loinc.code)

    def _panel(self, test: Test, name: str) -> str:
        """The test's own name, its name in other words, a group's name, or that of a test ordered with it."""
        if not self._has_panels:
            return ""
        kin = [one for one in self._chance.sample(self._world.tests, 40) if one.family == test.family] or [test]
        subjects = self._chance.choice(test.names), self._chance.choice(test.panels), self._chance.choice(kin[0].names)
        subject = self._chance.choices((None, *subjects, f"{subjects[0]} and {subjects[2]}"), (25, 25, 35, 5, 10))[0]
        return self._worded(subject, test.facets, in_panel=True) if subject else name

    def _worded(self, name: str, facets: Sequence[Facet], in_panel: bool) -> str:
        for facet in facets:
            if self._chance.random() < (facet.in_panel if in_panel else facet.in_name):
                name = self._chance.choice(facet.wordings).format(name)
        return name

    def _shortened(self, name: str) -> str:
        """Long words are clipped or lose their vowels until the name fits."""
        for word in sorted(re.findall(r"[A-Za-z]{7,}", name), key=lambda _: self._chance.random()):
            if len(name) > self._longest or self._chance.random() < 0.02:
                clipped = word[: self._chance.randint(4, max(4, len(word) - 3))]
                bare = word[0] + re.sub("[aeiou]", "", word[1:])
                name = name.replace(word, self._chance.choices((clipped, f"{clipped}.", bare), (6, 2, 1))[0])
        name = name.replace(", ", ",") if len(name) > self._longest else name
        return name.upper() if self._is_upper else name
