"""A question's words with their roles, and the roles that an annotator can give them."""

import re
from dataclasses import dataclass
from functools import cache

from fhirqa.corpus.annotations import Tag
from fhirqa.package_data import read_toml
from fhirqa.qa.parsing.parser import shown_as
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import OVER_PATIENTS, ROLES
from fhirqa.qa.training.proposals import Proposal
from fhirqa.qa.training.tagging import NO_ROLE

_WORD = re.compile(r"[^\W_]+(?:[.'’][^\W_]+)*%?|[<>≤≥#]=?")


@dataclass(frozen=True)
class RoledWord:
    text: str
    start: int
    end: int
    role: str
    is_corrected: bool
    is_first: bool  # of its span

    @property
    def colour(self) -> str:
        return "" if self.role == NO_ROLE else shown_as(self.role)

    @property
    def label(self) -> str:
        return next((own[self.role] for own in role_menu().values() if self.role in own), self.role)


def words_of(found: Proposal) -> list[RoledWord]:
    marks: list[Tag | Mark] = [*found.annotation.corrected_roles, *found.marking.marks, *found.marking.asides]
    words: list[RoledWord] = []
    for match in _WORD.finditer(found.annotation.question):
        start, end = match.span()
        mark = next((one for one in marks if one.start < end and start < one.end), None)
        is_first = mark is None or not words or words[-1].end <= mark.start
        role, is_corrected = mark.role if mark else NO_ROLE, mark in found.annotation.corrected_roles
        words.append(RoledWord(match[0], start, end, role, is_corrected, is_first))
    return words


@cache
def role_menu() -> dict[str, dict[str, str]]:
    """Each heading with its roles and their labels. A role that the file lacks goes by its own name."""
    menu: dict[str, dict[str, str]] = read_toml("web/annotate/role_labels.toml")
    others = set(filter(None, ROLES)).difference(OVER_PATIENTS, *menu.values())
    return menu | {"Others": {role: role.replace("_", " ") for role in sorted(others)}}
