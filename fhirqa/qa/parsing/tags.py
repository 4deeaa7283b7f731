"""What the taggers give, and the patterns that they share."""

from dataclasses import dataclass

from fhirqa.grammar.tree import Call, Name
from fhirqa.package_data import phrases
from fhirqa.qa.execution.timeframes import RULES

X = Name("x")
PATIENT_LABEL = r"(?:patient|pt|subject)(?:\s+(?:id|number|no\.?|mrn))?\s*[#:]?\s*"
PATIENT_NUMBER = r"(?=[\w-]*\d)[a-z\d][\w-]{2,}"
DETERMINER = r"(?:(?:the|their|her|his|my|this|that)\s+)?"


@dataclass(frozen=True, slots=True)
class Tag:
    """`operator` goes into the form's shape. `condition` only narrows its set."""

    role: str
    start: int
    end: int
    operator: str = ""
    arguments: tuple[str, ...] = ()
    condition: Call | None = None
    may_be_subject: bool = False  # "her last admission" is a scope only where the question is about something else

    @property
    def is_silent(self) -> bool:
        return self.role in ("person", "courtesy")


def meanings(table: str) -> dict[str, str]:
    return {phrase: meaning for meaning, listing in RULES[table].items() for phrase in phrases(listing)}


def groups(found: dict[str, str | None]) -> dict[str, str]:
    """What a pattern's named groups took, in lower case."""
    return {key: " ".join(text.lower().split()) for key, text in found.items() if text}


POSITIONS = meanings("positions")
