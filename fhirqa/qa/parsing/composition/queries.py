"""A derivation: a question's marks, grouped by what each is said of."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from fhirqa.grammar.tree import Form
from fhirqa.qa.execution.measurements import Limit, read_limit
from fhirqa.qa.execution.numbers import with_digits
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import (
    AGGREGATES,
    CONDITIONS,
    CUES,
    EXTREMES,
    LIMITS,
    NAMES,
    PERIODS,
    PROJECTIONS,
    RELATIONS,
    SELECTORS,
    SLICES,
    STAYS,
    Sort,
)
from fhirqa.qa.parsing.wording import has_word

ORDERS = SELECTORS - EXTREMES
HEADS = AGGREGATES | PROJECTIONS
CHOICES = SELECTORS | {"arrival", "at_discharge"}
TESTS = CONDITIONS - {"date", "via"}  # of a record's value
LIFE = frozenset({"death", "alive"})
SUBJECTS = frozenset({*NAMES, *CUES, *LIFE})
LANDMARKS = RELATIONS | {"closest", "since", "from", "to"}
# A culture may be named by its specimen, its organism and a drug that it was tested against.
_OF_A_CULTURE = frozenset({"sample", "germ", "drug"})
_Roles = str | Collection[str]


class Misfit(Exception):
    """These marks cannot mean anything where a derivation has put them."""

    def __init__(self, *marks: Mark, of: str = "") -> None:
        super().__init__(*marks)
        self.marks, self.of = marks, of


@dataclass(frozen=True)
class Modifier:
    """ "Within two days after the colectomy": a length, a joint and a query. "From A to B" has a second query."""

    joint: Mark
    query: "Query"
    length: Mark | None = None
    second: "Query | None" = None
    is_implied: bool = False  # no word is the joint, as in "sodium this admission"

    @property
    def role(self) -> str:
        return self.joint.role


@dataclass(frozen=True)
class Group:
    """Queries under "and", "or" or "not". A part that is a clause of its own has a sort."""

    joint: Mark
    parts: tuple["Query", ...]
    sorts: tuple[Sort | None, ...]

    @property
    def role(self) -> str:
        return self.joint.role

    @cached_property
    def is_condition(self) -> bool:
        """Whether it only tests records, as "above 9 or below 5" does."""
        return not any(self.sorts) and all(
            one.roles <= CONDITIONS | {"end", "current"}
            and all(own.role in LANDMARKS | {"for"} for own in one.modifiers)
            and all(own.is_condition for own in one.groups)
            for one in self.parts
        )


@dataclass(frozen=True)
class Query:
    """All that is said of one subject, in any order. The operators' types arrange it later."""

    marks: tuple[Mark, ...] = ()
    modifiers: tuple[Modifier, ...] = ()
    groups: tuple[Group, ...] = ()

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.marks, self.modifiers, self.groups))

    def __add__(self, other: "Query") -> "Query":
        marks = self.marks + other.marks
        if self.marks and other.marks and self.marks[-1].first >= other.marks[0].first:
            marks = tuple(sorted(set(marks), key=lambda one: (one.first, one.role, one.text)))
        return Query(marks, self.modifiers + other.modifiers, self.groups + other.groups)

    @cached_property
    def roles(self) -> frozenset[str]:
        return frozenset(one.role for one in self.marks)

    def of(self, *roles: _Roles) -> list[Mark]:
        wanted = self._among(roles)
        return [one for one in self.marks if one.role in wanted] if wanted else []

    def has(self, *roles: _Roles) -> bool:
        return bool(self._among(roles))

    def _among(self, roles: tuple[_Roles, ...]) -> set[str]:
        return {own for own in self.roles for one in roles if (own == one if isinstance(one, str) else own in one)}

    def modified(self, *roles: _Roles) -> list[Modifier]:
        wanted = {own for one in roles for own in ((one,) if isinstance(one, str) else one)}
        return [one for one in self.modifiers if one.role in wanted]

    def without(self, *parts: _Roles | Mark | Modifier | Group) -> "Query":
        """Without these parts, and without the marks of these roles."""
        roles = self._among(tuple(one for one in parts if not isinstance(one, Mark | Modifier | Group)))
        return Query(
            tuple(one for one in self.marks if one.role not in roles and one not in parts),
            tuple(one for one in self.modifiers if one not in parts),
            tuple(one for one in self.groups if one not in parts),
        )

    def implying(self, *roles: str) -> "Query":
        """With marks that no word gave."""
        return self + Query(tuple(Mark(role, "") for role in roles if role not in self.roles))

    def only(self, *roles: _Roles) -> "Query":
        return Query(tuple(self.of(*roles)))

    def recast(self, mark: Mark, role: str) -> "Query":
        return self.without(mark) + Query((replace(mark, role=role),))

    @property
    def scope(self) -> "Query":
        """What it says of when."""
        return Query(tuple(self.of("date")), self.modifiers)

    @property
    def is_chosen(self) -> bool:
        """Whether words choose one record."""
        return self.has(SELECTORS, "arrival") or bool(self.modified("closest"))

    @property
    def is_scoped(self) -> bool:
        return self.has("date") or bool(self.modifiers)

    @cached_property
    def head(self) -> Mark | None:
        """The mark that says what it is about."""
        own = self.of(NAMES) or self.of(STAYS, LIFE) or self.of(CUES)
        return own[0] if own else next((part.head for one in self.groups for part in one.parts if part.head), None)

    def everything(self) -> Iterator[Mark]:
        yield from self.marks
        for modifier in self.modifiers:
            yield from filter(None, (modifier.joint, modifier.length))
            yield from (mark for one in (modifier.query, modifier.second) if one for mark in one.everything())
        yield from (mark for group in self.groups for one in group.parts for mark in (group.joint, *one.everything()))

    @property
    def is_coherent(self) -> bool:
        """Whether no two of its marks, nor one of them and one in a group, compete for one place."""
        parts = (part for one in self.groups for part in one.parts)
        return _fit_together(self.marks) and (
            not self.marks or all((Query(self.marks) + part).is_coherent for part in parts)
        )


@lru_cache(maxsize=4096)
def _fit_together(marks: tuple[Mark, ...]) -> bool:
    query = Query(marks)
    return len(marks) < 2 or not (_has_rival_names(query) or _has_rival_subjects(query) or _has_rival_choices(query))


def _has_rival_names(query: Query) -> bool:
    names = {(one.role, one.plain) for one in query.of(NAMES)}
    named = {role for role, _ in names}
    return len(names) > 1 and (len(named) < len(names) or not named <= _OF_A_CULTURE)


def _has_rival_subjects(query: Query) -> bool:
    # A stay is a subject of its own. Beside another subject it says when, but for "physio visits".
    others = query.roles & SUBJECTS - STAYS - {"visit"}
    if others and query.has(STAYS - {"any_visit"}):
        return True
    if others and query.has("any_visit") and query.of("any_visit")[0].first != query.of(others)[-1].last + 1:
        return True
    apart = (one for one in query.of("any_procedure") for own in query.of("problem") if one.distance(own))
    return query.has("problem") and (query.has("any_drug") or any(apart))


def _has_rival_choices(query: Query) -> bool:
    orders = query.roles & ORDERS
    if query.has(STAYS) and query.has("current") and orders - {"last"}:
        return True
    if len(query.of(SLICES)) > 1 + query.has("among") or len(query.roles & PERIODS) > 1:
        return True
    numbered = [one.role for one in query.of("nth", "nth_last", SLICES)]
    return (len(orders) > 1 and orders != {"nth", "last"}) or len(numbered) > len(set(numbered))


Build = Callable[[Query, Sort], Form]


def as_modifier(role: str, query: Query) -> Query:
    return Query(modifiers=(Modifier(Mark(role, ""), query, is_implied=True),))


def limit_of(mark: Mark) -> Limit:
    if (limit := _read(mark.text)) is None:
        raise Misfit(mark)
    return limit


def _read(text: str) -> Limit | None:
    """The reader has said which way it compares, so words that the rules lack matter only beside a number."""
    if (limit := read_limit(text)) or any(map(str.isdigit, with_digits(text))):
        return limit
    if has_word(text, ("half", "majority")):
        return Limit(("50 %",))
    return None if has_word(text, "multiples") else Limit(())


def is_bare_comparison(mark: Mark) -> bool:
    """ "Higher than", with no number."""
    return mark.role in LIMITS and (limit := _read(mark.text)) is not None and not limit.measures


def is_length(mark: Mark) -> bool:
    return mark.role == "length" or (mark.role in LIMITS and bool((limit := _read(mark.text)) and limit.is_length))


def _subject_for(own: Query, other: Query) -> Query:
    """ "The start of the second" is of a stay, and not of its discharge."""
    subject = other.only(SUBJECTS)
    is_of_the_stay = own.has("start") and subject.has("discharge")
    return (
        subject.without("discharge").implying(*["admission"] * (not subject.has("icu"))) if is_of_the_stay else subject
    )


def with_shared_subject(first: Query, second: Query) -> tuple[Query, Query]:
    """In "between the first and the second seizure", one end names the subject of both."""

    def completed(own: Query, other: Query) -> Query:
        return (
            own
            if own.head or own.has("arrival", "at_discharge", "aged") or own.roles == {"date"}
            else own + _subject_for(own, other)
        )

    return completed(first, second), completed(second, first)
