"""The fitted weights: which code is likeliest, and whether any code in the table is right."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
import orjson
from numpy.typing import NDArray

from fhirqa.mapper.loinc.index import Floats
from fhirqa.mapper.loinc.lexicon import UNSAID, Lexicon
from fhirqa.mapper.methods.comparison import AT, Comparison, first_weights
from fhirqa.mapper.methods.query import Source
from fhirqa.package_data import read_text

FILE = "mapper/data/fitted.json"
_SIGNS = (
    *("constant", "whole table", "rivals", "variants", "unknown words", "panel unused", "remark"),
    *("anything missed", "anything extra", "any conflict", "exact", "unasked"),
)
_A_WORD, _A_CONFLICT = 0.4, 2.0


@dataclass(frozen=True)
class Weights:
    """`ranking` turns a code's measures into its cost. `doubt` turns the signs into the cost of trusting any code."""

    ranking: Floats
    doubt: Floats
    nothing: float

    @classmethod
    def of(cls, rules: Lexicon, fitted: Mapping[str, Mapping[str, float]]) -> "Weights":
        """What is not among the `fitted` is as the lexicon has it."""
        first, sharpness = first_weights(rules), rules.weights["sharpness"]
        ranking = [fitted.get("ranking", {}).get(name, sharpness * weight) for name, weight in first.items()]
        doubt = [fitted.get("doubt", {}).get(name, 0) for name in sign_names(rules)]
        return cls(np.array(ranking, np.float32), np.array(doubt, np.float32), sharpness * rules.weights["nothing"])


@cache
def shipped_weights(rules: Lexicon) -> Weights:
    return Weights.of(rules, orjson.loads(read_text(FILE)).get(rules.field, {}))


def sign_names(rules: Lexicon) -> list[str]:
    return [*_SIGNS, *rules.telling_facts, *first_weights(rules)]


def signs(compared: Comparison, odds: NDArray[np.floating], is_whole: bool) -> Floats:
    """What may show that the table lacks the right code: the faults of the likeliest codes, and the term's own."""
    shelf, query, measures = compared.shelf, compared.query, compared.measures
    shares = np.exp(odds - odds.max())
    shares /= shares.sum()
    worst = measures[len(AT) :].max(axis=0)
    own = (
        1,
        is_whole,
        -shares @ np.log(shares + 1e-12),
        shares @ np.log(shelf.variants[compared.rows].clip(max=12)),
        min(1, sum(phrase.weight for phrase in query.phrases if not phrase.is_known)),
        min(1, sum(phrase.weight for phrase in query.panel)) + shares @ measures[AT["panel_found"]],
        query.remark is not None,
        shares @ np.minimum(measures[AT["missed"]] / _A_WORD, 1),
        shares @ np.minimum(measures[AT["extra"]] / _A_WORD, 1),
        shares @ (worst >= _A_CONFLICT),
        shares @ (measures[AT["missed"]] + measures[AT["extra"]] + worst < _A_WORD),
        shares @ _says_unasked(compared),
        *(fact in query.facts for fact in shelf.lexicon.telling_facts),
    )
    return np.concatenate([np.array(own, dtype=np.float32), measures @ shares.astype(np.float32)])


def _says_unasked(compared: Comparison) -> NDArray[np.bool_]:
    """The codes with a method that the term does not give. LOINC mostly has a twin without one."""
    shelf = compared.shelf
    if compared.query.sources.get("method") != Source.ASSUMED:
        return np.zeros(len(compared.rows), dtype=bool)
    return np.asarray(np.not_equal(shelf.values["method"], UNSAID)[shelf.value_of["method"][compared.rows]])
