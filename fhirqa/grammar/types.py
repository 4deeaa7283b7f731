"""The types of logical forms, and the checker."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum

from fhirqa.errors import FormError
from fhirqa.grammar.tree import Call, Codes, Form, Lambda, Name, Text, nodes


class Type(StrEnum):
    EVENTS = "a set of records"
    EVENT = "one record"
    TRUTH = "a yes or no"
    RESULT = "a result"
    ANY = "a result, a record or a set"
    CONCEPT = "a concept"
    TEXT = "a quoted text"


LITERALS = frozenset({Type.CONCEPT, Type.TEXT})


@dataclass(frozen=True, slots=True)
class Signature:
    parameters: tuple[Type, ...]
    required: int
    returns: Type
    is_connective: bool = False  # it also joins conditions inside a λ


def fits(found: Type, expected: Type) -> bool:
    """Where a result is wanted, a record stands for its value."""
    if expected is Type.ANY:
        return found not in LITERALS
    return found is expected or (expected is Type.RESULT and found in (Type.TRUTH, Type.EVENT))


def check(form: Form, signatures: Mapping[str, Signature]) -> Type:
    """The type of a full or simple form. Raises FormError, naming the part that does not fit."""
    return _Checker(signatures, simple=is_simple(form)).type_of(form, None)


def is_simple(form: Form) -> bool:
    """A simple form shows the shape of a question, and leaves out its concept, times and numbers."""
    return any(isinstance(node, Lambda) and node.variable is None for node in nodes(form))


@dataclass(frozen=True)
class _Checker:
    signatures: Mapping[str, Signature]
    simple: bool

    def type_of(self, form: Form, variable: str | None) -> Type:
        match form:
            case Call():
                return self._call(form, variable)
            case Lambda():
                for condition in form.conditions:
                    self._condition(condition, form.variable)
                return Type.EVENTS
            case Name(text) if text == variable:
                return Type.EVENT
        raise FormError(f"{form} is not a record or a set of records; write one as λx.has_concept(x, ...)")

    def _signature(self, operator: str) -> Signature:
        if operator not in self.signatures:
            close = get_close_matches(operator, self.signatures, n=1)
            hint = f"did you mean {close[0]}?" if close else f"the operators are {', '.join(sorted(self.signatures))}"
            raise FormError(f"unknown operator {operator}; {hint}")
        return self.signatures[operator]

    def _condition(self, condition: Call | Name, variable: str | None) -> None:
        if isinstance(condition, Call):
            signature = self._signature(condition.operator)
            if signature.is_connective:
                self._check_count(condition, signature)
                for part in condition.arguments:
                    if not isinstance(part, Call | Name):
                        raise FormError(f"{part} is not a condition on {variable or 'a record'}")
                    self._condition(part, variable)
                return
            self._call(condition, variable)
            about_variable = condition.arguments[0] == Name(variable or "")
        else:
            signature = self._signature("has_concept" if condition.text == "concept" else condition.text)
            about_variable = variable is None
        if not about_variable or (signature.parameters[0], signature.returns) != (Type.EVENT, Type.TRUTH):
            raise FormError(f"{condition} is not a condition on {variable or 'a record'}")

    def _check_count(self, call: Call, signature: Signature) -> None:
        least = 1 if self.simple else signature.required
        if not least <= len(call.arguments) <= len(signature.parameters):
            wanted = " and ".join(signature.parameters[: signature.required])
            optional = len(signature.parameters) - signature.required
            wanted += f", and up to {optional} more" if optional else ""
            given = f"{len(call.arguments)} argument{'' if len(call.arguments) == 1 else 's'}"
            raise FormError(f"{call.operator} takes {wanted}, but is given {given}")

    def _call(self, call: Call, variable: str | None) -> Type:
        signature = self._signature(call.operator)
        self._check_count(call, signature)
        for place, (argument, expected) in enumerate(zip(call.arguments, signature.parameters, strict=False)):
            if expected in LITERALS:
                literals = (Name, Text, Codes) if expected is Type.CONCEPT else (Name, Text)
                if not isinstance(argument, literals) or argument == Name(variable or ""):
                    raise FormError(f"{call.operator} takes {expected} where it is given {argument}")
            # Only the first argument may be the λ's own record.
            elif not fits(found := self.type_of(argument, None if place else variable), expected):
                hint = "; choose one with latest(...)" if found is Type.EVENTS else ""
                raise FormError(f"{call.operator} takes {expected}, but {argument} is {found}{hint}")
        return signature.returns
