"""What some marks of a question ask of the notes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto

from fhirqa.normalizer.text.words import TOKEN, words
from fhirqa.normalizer.vocabulary.sources import VocabularySources
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.package_data import phrases
from fhirqa.qa.from_notes.lexicon import RULES, Category, clinical_words, key_of, listed, stems_of, word_classes
from fhirqa.qa.from_notes.sought import Sought, any_of, sought_for
from fhirqa.qa.parsing.composition.conditions import relative_in
from fhirqa.qa.parsing.composition.queries import Misfit
from fhirqa.qa.parsing.concepts.linking import files_naming
from fhirqa.qa.parsing.reading.marks import Mark, Marking
from fhirqa.qa.parsing.roles import BEYOND, NAMES, Sort
from fhirqa.qa.parsing.wording import WORDING, has_word, small_words

_NAMES = NAMES.keys() - {"fact", "plan"}
# The words of these roles become part of the name: "is her EF reduced?" is sought as "EF reduced".
_WORDED = {"normal", "high", "low", "positive", "abnormal", "serious", "large", "up", "down", "via", BEYOND}
_ANY_OF = {
    "any_allergy": (Category.ALLERGEN, "medication"),
    "any_vaccine": (Category.VACCINE, "immunization"),
    "any_drug": (Category.DRUG, "medication"),
    "any_procedure": (Category.PROCEDURE, "procedure"),
    **dict.fromkeys(("family", "relative", "any_problem"), (Category.FINDING, "condition")),
}
_OF_THE_PAST = {"ever", "date", "start", "previous", "before", "recently", "last", "first"}
_UNDERSTOOD = {*_NAMES, *_WORDED, *_ANY_OF, *_OF_THE_PAST, "current", "end", "notes", "status", "result", "reaction"}
_UNDERSTOOD |= {"given", "prescribed", "any_order", "any_visit", "any_device", "any_lab"}
_ONLY_WORDS = {*NAMES, *_WORDED, "aged", "ever", "current", "any_drug", "any_visit", "any_order", "any_problem"}
_ONLY_WORDS |= {"above", "below"}  # with no number, as in "greater trochanter"
_JOINTS = {"for", "during"}
_OF_A_STAY = {"admission", "at_discharge"}


class Tense(Enum):
    NOW = auto()
    EVER = auto()
    ENDED = auto()
    ORDERED = auto()  # it was prescribed or planned, whether or not it then happened


@dataclass(frozen=True)
class Inquiry:
    """Unless it `can_settle` the question, it only finds passages to point to."""

    label: str
    name: str  # empty for any thing of the domain
    category: Category
    domain: str = ""
    tense: Tense = Tense.EVER
    window: str = ""
    is_of_its_start: bool = False  # the window is
    stay: str = ""  # the pattern, in stances.toml, for the part of a hospital stay that is asked about
    relative: str | None = None  # empty for any
    beside: tuple["Inquiry", ...] = ()  # what it was for, or was seen on
    can_settle: bool = True
    respelled: tuple[tuple[str, str], ...] = ()

    def sought(self, sources: VocabularySources | None) -> Sought:
        if not self.name:
            return any_of(self.category, self.domain)
        return sought_for(self.name, self.category, sources, self.respelled)

    @property
    def terms(self) -> frozenset[str]:
        known = terminology("condition")
        return known.with_ancestors(term for unit in known.units(words(self.name)) for term in unit.terms)


def inquiry_of(marks: Sequence[Mark], sort: Sort, marking: Marking | None = None) -> Inquiry | None:
    """Of marks with one subject. The `marking` has the question's other words."""
    unmarked, strange = (marking.unmarked, marking.strange) if marking else ((), ())
    marks = [own for one in sorted(marks, key=lambda one: one.first) for own in _recast(one)]
    if stay := _part_of_a_stay(marks, unmarked):
        return _of_a_stay(stay, marks, sort, unmarked)
    own, others = _parted(marks)
    if not (inquiry := _of_subject(own, unmarked, strange)):
        return None
    beside = _of_subject(others, (), ()) if others else None
    roles = {one.role for one in marks}
    dates = [one.text for one in marks if one.role == "date"] or [RULES["recently"]] * ("recently" in roles)
    is_plain = bool(beside or not others) and len(dates) < 2 and _can_notes_tell(marks, unmarked)
    starts = [own for one in marks if one.role == "start" for own in one.plain.split()]
    return replace(
        inquiry,
        tense=_tense(inquiry, roles, sort, [*unmarked, *starts]),
        window="".join(dates[:1]),
        is_of_its_start="start" in roles,
        beside=(beside,) if beside else (),
        can_settle=inquiry.can_settle and is_plain,
    )


def _part_of_a_stay(marks: Sequence[Mark], unmarked: Sequence[str]) -> str:
    """Of a question that has one name, and says nothing else of its time."""
    roles = {one.role for one in marks}
    allowed = {*_OF_A_STAY, *_WORDED, "during", "before", "current", "prescribed", "given"}
    others = [one for one in marks if one.role not in allowed]
    if len(roles & _OF_A_STAY) != 1 or len(others) != 1 or others[0].role not in _NAMES:
        return ""
    if "at_discharge" in roles:
        return "at_discharge" * (others[0].role == "drug" and "before" not in roles)
    if "before" in roles:
        return "before_admission" * (marks[-1].role == "admission")
    if any(one.plain == "admitted" for one in marks):
        return "on_admission" * ("with" in unmarked)
    return "in_hospital" * bool(marks[-1].role == "admission" and roles & {"during", "current"})


def _of_a_stay(stay: str, marks: Sequence[Mark], sort: Sort, unmarked: Sequence[str]) -> Inquiry | None:
    own = [one for one in marks if one.role in _NAMES or one.role in _WORDED]
    if not (inquiry := inquiry_of(own, sort)):
        return None
    tense = Tense.ORDERED if stay == "at_discharge" else Tense.EVER
    return replace(inquiry, stay=stay, tense=tense, can_settle=inquiry.can_settle and _can_notes_tell(own, unmarked))


def _can_notes_tell(marks: Sequence[Mark], unmarked: Sequence[str]) -> bool:
    roles = {one.role for one in marks}
    # "Before" alone is "ever", and before something else is a time that notes do not give.
    is_ordered_in_time = any(one.role == "before" for one in marks[:-1])
    is_ordered_in_time |= bool(roles & {"last", "first"} and roles & _WORDED)
    is_odd = not (small_words("negations") | small_words("other_people")).isdisjoint(unmarked)
    return roles - _JOINTS <= _UNDERSTOOD and not is_odd and not is_ordered_in_time


def word_for_word(question: str, marking: Marking) -> Inquiry | None:
    """Of a yes-or-no question whose words the reader could not place. A note must have them all."""
    said = TOKEN.findall(question.lower())
    if not said or said[0] not in phrases(RULES["opens_a_fact"]) or {one.role for one in marking.marks} - _ONLY_WORDS:
        return None
    barred = listed("judging") | set(map(key_of, small_words("negations") | small_words("other_people")))
    if any(key_of(one) in barred or one.isdigit() or one in WORDING["relatives"] for one in said):
        return None
    idle = listed("idle") | listed("function_words")
    name = " ".join(one for one in said if (own := stems_of(one)) and not idle.issuperset(own))
    is_now = said[0] in small_words("opens_is")
    tense = Tense.ORDERED if _is_a_referral(said) else Tense.NOW if is_now else Tense.EVER
    return Inquiry(name, name, _of_unknown(name), tense=tense) if name else None


def _is_a_referral(said: Sequence[str]) -> bool:
    return not listed("referral").isdisjoint(map(key_of, said))


def inquiries_of(marks: Sequence[Mark]) -> Iterator[Inquiry]:
    """One for each name, with only what the other marks say of its category, its relative and its time."""
    shared = [one for one in marks if one.role in ("any_allergy", "any_vaccine", "family", "relative", "date")]
    names = [one for one in marks if one.role in _NAMES]
    for own in [[one, *shared] for one in names] or [list(marks)]:
        if inquiry := inquiry_of(own, Sort.EVER):
            yield inquiry


def _parted(marks: list[Mark]) -> tuple[list[Mark], list[Mark]]:
    """Those of the subject, and those of what it was for or was seen on. "On exam" says nothing."""
    joint = next((at for at, one in enumerate(marks) if one.role in _JOINTS and at), len(marks))
    own, others = marks[:joint], marks[joint + 1 :]
    tests = [one for one in own if one.role in _NAMES and listed("tests").intersection(stems_of(one.text)[-1:])]
    if tests and not others and any(one.role in ("problem", "test") and one not in tests for one in own):
        return [one for one in own if one not in tests], tests
    return own, [] if all(map(_is_idle, others)) else others


def _recast(mark: Mark) -> list[Mark]:
    """ "Taken out" is part of an operation's name, and "on the echo" is no part of a finding's."""
    if mark.role == "end" and not listed("removal").isdisjoint(stems_of(mark.text)):
        return [replace(mark, role="procedure")]
    if mark.role == "last" and mark.plain in phrases(RULES["again"]):
        return [replace(mark, role=BEYOND)]
    finding, _, test = mark.text.rpartition(" on ")
    if (
        mark.role in _NAMES
        and finding
        and (_is_idle(replace(mark, text=test)) or "procedure" in files_naming(words(test)))
    ):
        role = "problem" if mark.role == "procedure" else mark.role
        return [
            replace(mark, text=finding, role=role),
            replace(mark, role="during"),
            replace(mark, text=test, role="procedure"),
        ]
    return [mark]


def _is_idle(mark: Mark) -> bool:
    return listed("idle").issuperset(stems_of(mark.text))


def _of_subject(marks: Sequence[Mark], unmarked: Sequence[str], strange: Sequence[str]) -> Inquiry | None:
    names = _names_among(marks)
    inquiry = _of_named(names, marks, unmarked, strange) if names else _of_whole_kind(marks)
    return _of_relative(inquiry, marks) if inquiry else None


def _names_among(marks: Sequence[Mark]) -> list[Mark]:
    names = [one for one in marks if one.role in _NAMES]
    names = [one for one in names if not _is_idle(one)] or names
    return names + [one for one in marks if one.role == "any_procedure" and listed("surgery") & {*stems_of(one.text)}]


def _of_whole_kind(marks: Sequence[Mark]) -> Inquiry | None:
    cue = next((one for role in _ANY_OF for one in marks if one.role == role), None)
    can_settle = _WORDED.isdisjoint(one.role for one in marks)
    return Inquiry(cue.text, "", *_ANY_OF[cue.role], can_settle=can_settle) if cue else None


def _label(names: Sequence[Mark], marks: Sequence[Mark]) -> str:
    worded = (one for one in marks if one.role in _WORDED and not (one.role == BEYOND and _is_idle(one)))
    label = " ".join(one.text for one in sorted({*names, *worded}, key=lambda one: one.first))
    return _with_side(str(RULES["meant"].get(label.lower(), label)))


def _with_side(label: str) -> str:
    """ "R ankle" is the right one."""
    first, _, rest = label.partition(" ")
    is_of_a_site = any(word_classes().get(one) == "B" for one in stems_of(rest)[:2])
    return f"{side} {rest}" if is_of_a_site and (side := RULES["sides"].get(first.lower())) else label


def _passed_over(label: str, marks: Sequence[Mark], unmarked: Sequence[str], strange: Sequence[str]) -> list[str]:
    """A word that the reader passed over may be what is asked: "is he retaining urine?"."""
    telling = clinical_words() | listed("habit_is_over") | set(map(key_of, strange))
    telling -= listed("idle") | listed("small_talk")
    telling -= listed("tests") if "condition" in files_naming(words(label)) else set()  # only where it was seen
    extra = [one for one in unmarked if key_of(one) in telling]
    return extra + [
        one.text for one in marks if one.plain in ("former", "ex") and listed("habits") & {*stems_of(label)}
    ]


def _of_named(names: Sequence[Mark], marks: Sequence[Mark], unmarked: Sequence[str], strange: Sequence[str]) -> Inquiry:
    roles, label = {one.role for one in marks}, _label(names, marks)
    extra = _passed_over(label, marks, unmarked, strange)
    category = _category(" ".join((label, *extra)), names[-1].role, roles)
    # "Was he tested for HIV?" is not about the disease.
    is_of_a_test = has_word(" ".join(unmarked), "testing") and category in (Category.FINDING, Category.HABIT)
    if is_of_a_test and "positive" not in roles:
        extra, category = ["test"], Category.PROCEDURE
    label = " ".join((label, *extra))
    if category is Category.ALLERGEN and listed("allergy").isdisjoint(stems_of(label)):
        label += " allergy"
    inquiry = Inquiry(label, label, category)
    return _as_a_habit(inquiry) if category is Category.HABIT else inquiry


def _category(name: str, role: str, roles: set[str]) -> Category:
    stems, files = set(stems_of(name)), files_naming(words(name))
    if roles & {"allergen", "any_allergy"}:
        return Category.ALLERGEN
    if roles & {"vaccine", "any_vaccine"} or files == {"immunization"}:
        return Category.VACCINE
    if _is_a_habit(stems, files, role):
        return Category.HABIT
    is_described = not roles.isdisjoint(_WORDED - {"via", BEYOND})
    # The terms know better than the reader what sort of thing a name is.
    if "medication" in files and (role == "drug" or (len(files) == 1 and not _is_of_the_body(name))):
        return Category.DRUG
    if "condition" in files or is_described:
        return Category.FINDING
    if files - {"medication"} or role in ("procedure", "device", "visit", "any_procedure") or stems & listed("surgery"):
        return Category.PROCEDURE
    is_a_drug = role == "drug" and (
        not _is_of_the_body(name)
        or not listed("drug_words").isdisjoint(stems_of(name)[-1:])
        or any(unit.terms for unit in terminology("medication").units(words(name)))
    )
    return Category.DRUG if is_a_drug else _of_unknown(name)


def _is_a_habit(stems: set[str], files: frozenset[str], role: str) -> bool:
    is_a_diagnosis = "condition" in files and stems.isdisjoint(listed("habit_is_over"))
    is_a_drug = role == "drug" and "medication" in files
    return bool(stems & listed("habits")) and not (is_a_diagnosis or is_a_drug or stems & listed("not_habits"))


def _is_of_the_body(name: str) -> bool:
    return any(word_classes().get(one) in ("B", "F", "Q") for one in stems_of(name))


def _of_unknown(name: str) -> Category:
    has_a_condition = any(unit.terms for unit in terminology("condition").units(words(name)))
    is_treated = not listed("treatments").isdisjoint(stems_of(name))
    return Category.FINDING if (_is_of_the_body(name) or has_a_condition) and not is_treated else Category.UNKNOWN


def _as_a_habit(inquiry: Inquiry) -> Inquiry:
    said = inquiry.name.lower().replace("-", " ").split()
    rest = [one for one in said if key_of(one) not in listed("habit_is_over")]
    is_denied = not set(said).isdisjoint(phrases(RULES["habit_is_denied"]))
    tense = Tense.EVER if rest == said else Tense.ENDED
    return replace(inquiry, name=" ".join(rest), tense=tense, can_settle=not is_denied)


def _of_relative(inquiry: Inquiry, marks: Sequence[Mark]) -> Inquiry:
    for mark in (one for one in marks if one.role == "relative"):
        with suppress(Misfit):
            return replace(inquiry, relative=relative_in(mark), label=f"{inquiry.label} ({mark.text})")
        return replace(inquiry, relative="", can_settle=False)
    if any(one.role == "family" for one in marks):
        return replace(
            inquiry, relative="", label=f"family history of {inquiry.label}" if inquiry.name else inquiry.label
        )
    return inquiry


def _tense(inquiry: Inquiry, roles: set[str], sort: Sort, unmarked: Sequence[str]) -> Tense:
    if "end" in roles or inquiry.tense is Tense.ENDED:
        return Tense.ENDED
    is_put_on = "start" in roles and inquiry.category is Category.DRUG and "on" in unmarked
    if (
        is_put_on or _is_a_referral([*unmarked, *inquiry.name.split()]) or roles & {"prescribed", "any_order"}
    ) and "current" not in roles:
        return Tense.ORDERED
    is_now = "current" in roles or (sort in (Sort.IS, Sort.LIST_NOW) and roles.isdisjoint(_OF_THE_PAST))
    if inquiry.category in (Category.PROCEDURE, Category.VACCINE) and "current" not in roles:
        is_now &= not set(unmarked).isdisjoint(phrases(RULES["going_on"]))
    # Nobody who asks for "any allergies" wants one that a later note has struck off.
    is_now |= inquiry.category is Category.ALLERGEN and roles.isdisjoint(_OF_THE_PAST)
    return Tense.NOW if is_now and inquiry.relative is None else Tense.EVER
