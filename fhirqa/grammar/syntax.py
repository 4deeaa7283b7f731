"""Text to tree."""

import re
from functools import cache, lru_cache

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from fhirqa.errors import FormError
from fhirqa.grammar.tree import Call, Codes, Form, Lambda, Name, Text
from fhirqa.package_data import read_text

MAX_LENGTH = 50_000
MAX_DEPTH = 50


def _unquoted(token: Token) -> str:
    return re.sub(r"\\(.)", r"\1", token[1:-1], flags=re.DOTALL) if token.type == "TEXT" else str(token)


@v_args(inline=True)
class _TreeBuilder(Transformer[Token, Form]):
    def call(self, operator: Token, *arguments: Form) -> Call:
        return Call(str(operator), arguments)

    def conjunction(self, *conditions: Call | Name) -> tuple[Call | Name, ...]:
        return conditions

    def abstraction(self, variable: Token, conditions: tuple[Call | Name, ...]) -> Lambda:
        return Lambda(str(variable), conditions)

    def simple_abstraction(self, conditions: tuple[Call | Name, ...]) -> Lambda:
        return Lambda(None, conditions)

    def name(self, token: Token) -> Name:
        return Name(str(token))

    def text(self, token: Token) -> Text:
        return Text(_unquoted(token))

    decimal = text

    def codes(self, *members: Token) -> Codes:
        return Codes(frozenset(map(_unquoted, members)))


@cache
def _parser() -> Lark:
    return Lark(read_text("grammar/form.lark"), parser="lalr", transformer=_TreeBuilder())


@lru_cache(maxsize=1024)  # a corpus repeats a few simple forms
def parse(text: str) -> Form:
    """Parse a full or simple form. Raises FormError, with a caret under the mistake."""
    if len(text) > MAX_LENGTH:
        raise FormError(f"the form is longer than {MAX_LENGTH:,} characters")
    try:
        form: Form = _parser().parse(text)  # type: ignore[assignment]
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            raise FormError(f"the form ends too soon; is a bracket missing?\n{text[-80:]}") from None
        raise FormError(f"unexpected text at column {error.column}:\n{error.get_context(text).rstrip()}") from None
    level = [form]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in getattr(node, "arguments", getattr(node, "conditions", ()))]
    if level:
        raise FormError(f"the form is nested more than {MAX_DEPTH} deep")
    return form
