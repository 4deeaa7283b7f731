"""The tree of a logical form. `str` prints a form so that it parses back to the same tree."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

_BARE_CODE = re.compile(r"[A-Za-z0-9_:/.-]*\|[A-Za-z0-9_.-]+")


def _quoted(text: str) -> str:
    return "'" + re.sub(r"(['’\\])", r"\\\1", text) + "'"


@dataclass(frozen=True, slots=True)
class Name:
    """A variable, a whole number, or a bare word such as `history` or `C0366781`."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Text:
    text: str

    def __str__(self) -> str:
        return _quoted(self.text)


@dataclass(frozen=True, slots=True)
class Codes:
    """A concept: a set of `system|code`."""

    codes: frozenset[str]

    def __str__(self) -> str:
        members = [code if _BARE_CODE.fullmatch(code) else _quoted(code) for code in sorted(self.codes)]
        bare = len(members) == 1 and members[0] in self.codes
        return members[0] if bare else "{" + ", ".join(members) + "}"


@dataclass(frozen=True, slots=True)
class Call:
    operator: str
    arguments: tuple["Form", ...]

    def __str__(self) -> str:
        return f"{self.operator}({', '.join(map(str, self.arguments))})"


@dataclass(frozen=True, slots=True)
class Lambda:
    """The records that meet every condition. A simple form has no variable."""

    variable: str | None
    conditions: tuple[Call | Name, ...]

    def __str__(self) -> str:
        body = " ^ ".join(map(str, self.conditions))
        return f"λ{self.variable}.{body}" if self.variable else f"lambda({body})"


Form = Call | Lambda | Name | Text | Codes


def nodes(form: Form) -> Iterator[Form]:
    """The form and everything in it, outermost first."""
    yield form
    children = form.arguments if isinstance(form, Call) else form.conditions if isinstance(form, Lambda) else ()
    for child in children:
        yield from nodes(child)


def operators_in(form: Form | None) -> set[str]:
    return {one.operator for one in nodes(form) if isinstance(one, Call)} if form else set()


def with_leaves(form: Form, change: Callable[[Form], Form]) -> Form:
    """The same tree, with each name, text and concept changed."""
    if isinstance(form, Lambda):
        return replace(form, conditions=tuple(with_leaves(one, change) for one in form.conditions))  # type: ignore[misc]
    if isinstance(form, Call):
        return replace(form, arguments=tuple(with_leaves(one, change) for one in form.arguments))
    return change(form)
