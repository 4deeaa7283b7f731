"""What every method gives back."""

from dataclasses import dataclass

from fhirqa.mapper.terms import Term


@dataclass(frozen=True, slots=True)
class Candidate:
    """With the default method, `score` is the chance that this is the right code. With the others, a similarity."""

    code: str
    name: str
    score: float
    reason: str


@dataclass(frozen=True, slots=True)
class Suggestion:
    """The best candidates first. An unmapped term may have some, but none is a good match."""

    term: Term
    candidates: tuple[Candidate, ...]
    is_unmapped: bool
    not_a_test: str = ""  # what the row is instead, such as "a comment"

    @property
    def best(self) -> Candidate | None:
        return None if self.is_unmapped else self.candidates[0]

    @property
    def note(self) -> str:
        return f"not a test, but {self.not_a_test}" if self.not_a_test else ""

    def to_json(self) -> dict[str, object]:
        return {
            "term": self.term.name,
            "local_code": self.term.code or None,
            "status": "unmapped" if self.is_unmapped else "suggested",
            "not_a_test": self.not_a_test or None,
            "candidates": [
                {"code": one.code, "name": one.name, "score": round(one.score, 4), "reason": one.reason}
                for one in self.candidates
            ],
        }
