"""What a set of records is about, and what a question does with it."""

from dataclasses import dataclass, field

from fhirqa.grammar.tree import Call, Form, Name, Text
from fhirqa.normalizer.linking.catalogue import Link
from fhirqa.normalizer.linking.verify import Verdict
from fhirqa.qa.parsing.concepts import linking
from fhirqa.qa.parsing.concepts.linking import kind_of
from fhirqa.qa.parsing.concepts.mentions import NamedThing
from fhirqa.qa.parsing.roles import APPLIES
from fhirqa.records.model.chart import MEDICATIONS, RESULTS, Event, Kind

X = Name("x")
_CHRONIC = "chronic disease"


@dataclass(frozen=True, slots=True)
class Use:
    """What a question does with a set. It decides among the records that share a name."""

    operators: frozenset[str] = frozenset()
    is_existence: bool = False  # any record will do
    is_now: bool = False
    is_windowed: bool = False
    needs_course: bool = False  # a start, an end or a status, which a single dose lacks
    needs_value: bool = False
    needs_numbers: bool = False

    def suits(self, kind: Kind) -> bool:
        return all(kind in APPLIES.get(name, (kind,)) for name in self.operators)


@dataclass(frozen=True)
class Subject:
    conditions: tuple[Call, ...]
    kinds: frozenset[Kind]
    within: str = ""  # its class
    thing: NamedThing | None = None
    links: tuple[Link, ...] = ()
    records: tuple[Event, ...] = field(default=(), repr=False)
    retrieved: tuple[Link, ...] = field(default=(), repr=False)  # with those that were not used
    left_out: tuple[str, ...] = ()  # the names of like records

    @property
    def is_absent(self) -> bool:
        return self.thing is not None and not self.links

    @property
    def is_class(self) -> bool:
        """Whether it takes in different things, as "medications" and "antibiotics" do."""
        things = {link.entry.profile.own_terms or link.entry.concept for link in self.links}
        are_kinds = all(link.verdict < Verdict.SAME and kind_of(link) not in RESULTS for link in self.links)
        return self.thing is None or (len(things) > 1 and are_kinds)

    @property
    def is_flow(self) -> bool:
        are_outputs = bool(self.records) and all("output" in one.flags for one in self.records)
        return self.within in ("intake", "output") or are_outputs

    @property
    def is_a_test_without_results(self) -> bool:
        is_a_test = self.thing is not None and linking.files_naming(self.thing.phrase.words) == {"observation"}
        return is_a_test and self.kinds == {Kind.PROCEDURE}

    @property
    def is_chronic(self) -> bool:
        return bool(self.links) and all(_CHRONIC in link.entry.profile.terms for link in self.links)

    @property
    def labels(self) -> dict[Form, str]:
        """The question's own words for its concept."""
        if not self.thing or self.conditions[0].operator == "in_class":
            return {}
        typed, cues = self.thing.typed, self.thing.cues
        suffix = next((cue.label for cue in cues if cue.firm and cue.label and cue.says != "family"), "")
        if self.kinds <= MEDICATIONS and not self.links:
            how = next((cue.role for cue in cues if cue.role in ("given", "dispensed")), "")
            suffix = f"being {how}" if how else "among the medications"
        is_said = any(cue.says and cue.says[:5] in typed.lower() for cue in cues) or "shot" in self.thing.tokens
        return {self.conditions[0].arguments[1]: typed if is_said else f"{typed} {suffix}".strip()}


class NoSuchSubject(Exception):
    """The operators cannot be asked of this sort of record."""

    def __init__(self, family: str = "") -> None:
        super().__init__(family)
        self.family = family.replace("_", " ")


def of_kind(kinds: frozenset[Kind]) -> Call:
    return Call("of_kind", (X, Name(min(kinds)) if len(kinds) == 1 else Text(" ".join(sorted(kinds)))))
