"""Makes one mark of a thing that a question names in pieces, or twice."""

from dataclasses import replace

from fhirqa.normalizer.text.words import words
from fhirqa.normalizer.vocabulary.panels import members
from fhirqa.normalizer.vocabulary.terminology import terminology
from fhirqa.qa.parsing.concepts.linker import Linker
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import CONNECTIVES, NAMES, RELATIONS
from fhirqa.qa.parsing.wording import small_words

# Side by side, these are two things: "asthma visits", "E. coli ampicillin sensitive".
_TWO_THINGS = ({"problem", "visit"}, {"germ", "drug"}, {"germ", "sample"}, {"test", "visit"}, {"drug", "visit"})


def with_names_joined(marks: list[Mark], linker: Linker) -> list[Mark]:
    found: list[Mark] = []
    is_a_list = any(one.role in ("and", "or") for one in marks)
    for mark in marks:
        at = _name_beside(found) if mark.role in NAMES else None
        if at is None:
            found.append(mark)
        elif _only_holds(mark, found[at]):  # "the LDL on the last lipid panel"
            found[at + 1 :] = [one for one in found[at + 1 :] if one.role != "during"]
        elif not is_a_list and _is_asked_of(found[at], mark):
            found[at] = replace(found[at], text=mark.text)
        elif not found[at + 1 :] and _are_pieces(found[at], mark):
            found[at] = _whole(found[at], mark)
        elif not is_a_list and (narrower := _narrower(found[at], mark, linker)):
            found[at] = replace(found[at], role=narrower.role, text=narrower.text)
        else:
            found.append(mark)
    return found


def _name_beside(marks: list[Mark]) -> int | None:
    """The place of their last name, unless a joint parts it from what follows."""
    at = max((number for number, one in enumerate(marks) if one.role in NAMES), default=-1)
    is_parted = any(one.role in CONNECTIVES | RELATIONS - {"during"} for one in marks[at + 1 :])
    return None if at < 0 or is_parted else at


def _is_asked_of(panel: Mark, test: Mark) -> bool:
    """ "Her lipid panel, what was the LDL?"."""
    return _only_holds(panel, test) and not small_words("list_gap").issuperset(set(test.gap) - {","})


def _whole(first: Mark, second: Mark) -> Mark:
    role = second.role if first.role == "sample" or second.role == "procedure" else first.role
    return replace(first.run_on(second), role=role)


def _terms(text: str) -> frozenset[str]:
    return terminology().named(words(text))


def _only_holds(whole: Mark, test: Mark) -> bool:
    if test.role != "test" or whole.role not in ("test", "procedure", "visit") or "," in whole.gap:
        return False
    is_a_panel = any(_terms(test.text) & _terms(one) for one in members(words(whole.text)))
    is_a_panel |= bool(_terms(whole.text)) and any({*words(whole.text)} < {*words(one)} for one in _terms(test.text))
    return is_a_panel or (whole.plain in small_words("any_panel") and whole.first > test.last + 1)


def _are_pieces(first: Mark, second: Mark) -> bool:
    """ "MRSA swab" and "stent in his heart" are, and "Na K" and "EF on the echo" are not."""
    roles = {first.role, second.role}
    if roles in _TWO_THINGS or not small_words("inside_a_name").issuperset(second.gap):
        return False
    if _terms(f"{first.text} {second.text}") or roles in ({"sample", "test"}, {"sample", "procedure"}):
        return True
    if (first.role, second.role) == ("test", "procedure") or roles == {"drug", "problem"}:
        return False
    return first.plain != second.plain and (len(roles) > 1 or not (_terms(first.text) and _terms(second.text)))


def _narrower(first: Mark, second: Mark, linker: Linker) -> Mark | None:
    """Of "my feeding tube, the PEG", the one whose records are among the other's."""
    if first.role != second.role:
        return None
    for wide, narrow in ((first, second), (second, first)):
        if wide.plain in small_words("any_procedure"):
            return narrow
        all_of, some_of = (
            {link.entry for link in linker.links(one.text, one.role, frozenset())[1]} for one in (wide, narrow)
        )
        is_a_kind = bool(_terms(wide.text) & terminology().with_ancestors(_terms(narrow.text)))
        if (some_of and some_of <= all_of) or (is_a_kind and not all_of):
            return narrow
    return None
