"""One question of a thread. The browser keeps the questions, and the app keeps nothing."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, Field

from fhirqa.grammar.syntax import MAX_LENGTH
from fhirqa.qa.answer import Answer, AnswerType, Item, Status
from fhirqa.qa.phrasing.records import counted
from fhirqa.records.model.quantity import Quantity
from fhirqa.web.served import LONGEST_THREAD

_LONGEST_HEADLINE = 200
_ITEMS_IN_A_HEADLINE = 3


class Asked(BaseModel, str_max_length=MAX_LENGTH):
    question: str = ""
    now: str = ""
    follows: list[str] = Field([], max_length=LONGEST_THREAD)


@dataclass(frozen=True)
class Turn:
    asked: Asked
    answer: Answer
    continues: bool = False  # it would mean something else without the questions that it follows

    @property
    def context(self) -> list[str]:
        """What the next question follows."""
        if not self.answer.can_be_followed:
            return self.asked.follows
        return [*(self.asked.follows if self.continues else ()), self.asked.question]

    @property
    def as_of(self) -> str:
        """A whole day is given as its date."""
        if not self.answer.as_of:
            return ""
        moment = datetime.fromisoformat(self.answer.as_of)
        return f"{moment:%Y-%m-%d}" if f"{moment:%H%M%S}" == "235959" else f"{moment:%Y-%m-%d %H:%M %Z}"

    @property
    def items(self) -> tuple[Item, ...]:
        return self.answer.value if isinstance(self.answer.value, tuple) else ()

    @property
    def is_a_table(self) -> bool:
        answer = self.answer
        return len(self.items) > _ITEMS_IN_A_HEADLINE and not (answer.is_trend or answer.summary or answer.population)

    @property
    def is_brief(self) -> bool:
        """Whether the sentence can be the headline."""
        return len(self.answer.text) <= _LONGEST_HEADLINE and not (self.is_a_table or self.answer.population)

    @property
    def headline(self) -> str:
        """Empty where the value would mislead without its sentence."""
        answer = self.answer
        if self.is_brief:
            return answer.text
        if self.is_a_table:
            return answer.title or counted(len(self.items), "passage" if answer.source == "notes" else "entry")
        if answer.type is AnswerType.PATIENTS:
            return counted(len(self.items), "patient")
        return "" if answer.status is not Status.ANSWERED or answer.is_from_silence else _value(answer)


def _value(answer: Answer) -> str:
    match answer.value:
        case bool():
            return "Yes" if answer.value else "No"
        case int() if answer.plan and not answer.plan.measure:
            return "At least " * bool(answer.comparator) + counted(answer.value, "patient")
        case int() | float():
            return str(Quantity(answer.value, answer.unit or "", comparator=answer.comparator))
    return ""
