"""Every pair of constructions as a question, with its answer worked out on plain lists.

Nothing here imports fhirqa. To print the questions with their roles marked: `python -m tests.qa.nesting_cases`.

A pair has many drafts, which differ in their numbers. It takes one whose answer would change if a part of the
question were dropped, and pairs take turns to prefer yes and no.
"""

import random
import re
import zlib
from collections.abc import Callable
from functools import cache, partial
from itertools import combinations, product
from statistics import mean, median
from typing import NamedTuple

from tests.qa.nesting_chart import (
    ABNORMAL,
    DAY,
    FILTERS,
    NOW,
    POTASSIUM,
    PROCEDURES,
    SCOPES,
    SODIUM,
    Pick,
    above,
    at,
    below,
    stamp,
)

K, NA = "[potassium|test]", "[sodium|test]"
ALL = Pick("all", "", list)
LIMITS = [n / 10 for n in range(30, 62, 2)]
IN_UMOL = "[in umol/L|unit]"


class Case(NamedTuple):
    group: str
    pair: str
    marked: str  # "sort: question", with `[words|role]` around each span
    expected: object
    unit: str | None

    @property
    def question(self):
        return re.sub(r"\[([^|\]]+)\|\w+\]", r"\1", self.marked.partition(": ")[2])


class Draft(NamedTuple):
    marked: str
    answer: Callable  # from the function that chooses the results
    unit: str | None = None


def values(rows):
    return [row.value for row in rows]


# Noun phrases


def plural(pick, test=K):
    """As in "the last five potassium results"."""
    if pick.kind == "ends" or pick is ABNORMAL:
        return f"the {pick.words} {test} results"
    link = "that were " if pick.words.startswith("[not") else ""
    return f"the {test} results {link}{pick.words}".strip()


class Measure(NamedTuple):
    """One number from a list of results: that of a record which `choose` finds, or else what `combine` makes."""

    words: str
    choose: Callable | None = None
    combine: Callable | None = None
    shape: str = "adjective"

    def value(self, rows):
        return self.choose(rows).value if self.choose else self.combine(values(rows))

    def of(self, pick, test=K):
        """As in "the highest potassium result in 2023"."""
        if self.shape == "closest":
            return f"the {test} result {self.words}"
        if self.shape == "change":
            return f"the {self.words} across {plural(pick, test)}"
        if pick.kind == "ends" or (self.combine and pick.kind == "filter"):
            return f"the {self.words} of {plural(pick, test)}"
        if pick is ABNORMAL:
            return f"the {self.words} {pick.words} {test} result"
        link = "that was " if pick.words.startswith("[not") else ""
        return f"the {self.words} {test}{' result' if self.choose else ''} {link}{pick.words}".strip()


def closest(words, time, margin=DAY):
    def choose(rows):
        best, second, *_ = sorted(rows, key=lambda row: abs(row.time - time))
        if abs(second.time - time) - abs(best.time - time) < margin:
            raise ValueError("too near a tie, such as one that the hour of a bare date would decide")
        return best

    return Measure(f"[closest in time to|closest] {words}", choose, shape="closest")


LATEST = Measure("[latest|last]", lambda rows: rows[-1])
EARLIEST = Measure("[earliest|first]", lambda rows: rows[0])
SECOND, THIRD = Measure("[second|nth]", lambda rows: rows[1]), Measure("[3rd|nth]", lambda rows: rows[2])
MAX = Measure("[highest|max]", lambda rows: max(rows, key=lambda row: row.value))
MIN = Measure("[lowest|min]", lambda rows: min(rows, key=lambda row: row.value))
MEAN, MEDIAN = Measure("[mean|mean]", combine=mean), Measure("[median|median]", combine=median)
MEASURES = {
    "latest": [LATEST],
    "earliest": [EARLIEST],
    "Nth": [SECOND, THIRD],
    "Nth to last": [
        Measure("[second to last|nth_last]", lambda rows: rows[-2]),
        Measure("[third to last|nth_last]", lambda rows: rows[-3]),
    ],
    "max": [MAX],
    "min": [MIN],
    "mean": [MEAN],
    "median": [MEDIAN],
    "change": [Measure("[change|change]", combine=lambda numbers: numbers[-1] - numbers[0], shape="change")],
    "closest to a date": [
        closest("[April 10, 2024|date]", at(4, 10)),
        closest("[August 20, 2024|date]", at(8, 20)),
    ],
    "closest to an event": [
        closest(f"the [{name}|procedure]", PROCEDURES[name], DAY / 24)
        for name in ("colectomy", "bronchoscopy", "colonoscopy")
    ],
}


# What is asked: each gives the drafts for one way of choosing results


def clauses(pick):
    """A subject, a predicate, and the results that each leaves. A filter is the predicate; a scope is given one."""
    if pick.kind == "filter":
        yield plural(ALL), pick.words, lambda keep: (POTASSIUM, keep(POTASSIUM))
        return
    for test in (side(limit) for side in (above, below) for limit in LIMITS):
        yield plural(pick), test.words, lambda keep, test=test: (keep(POTASSIUM), test.keep(keep(POTASSIUM)))


def quantified(template, answer, pick, unit=None):
    for subject, predicate, sets in clauses(pick):
        yield Draft(template.format(subject, predicate), lambda keep, sets=sets: answer(*sets(keep)), unit)


def listed(pick):
    yield Draft(f"list: List {plural(pick)}.", lambda keep: values(keep(POTASSIUM)))


def counted(pick):
    if pick.kind == "window":
        yield Draft(f"count: [How many|count] {K} results were there {pick.words}?", lambda keep: len(keep(POTASSIUM)))
    else:
        yield from quantified("count: [How many|count] [of|among] {} were {}?", lambda _, met: len(met), pick)


def measured(measures, pick):
    for one in measures:
        if one.shape == "closest" and pick is not ALL:
            text = f"[Of|among] {plural(pick)}, what was the value {one.words}?"
        else:
            text = f"What was {one.of(pick)}?"
        yield Draft(f"value: {text}", lambda keep, one=one: one.value(keep(POTASSIUM)), "mmol/L")


def timed(measures, pick):
    for one in measures:
        yield Draft(
            f"time: [When|when] was {one.of(pick)}?", lambda keep, one=one: stamp(one.choose(keep(POTASSIUM)).time)
        )


def highest_day(pick):
    yield Draft(
        f"time: [Which day|per_day] had {MAX.of(pick)}?", lambda keep: stamp(MAX.choose(keep(POTASSIUM)).time)[:10]
    )


ASKS = {
    "list": listed,
    "count": counted,
    "share": partial(
        quantified, "value: [What percent|share] [of|among] {} were {}?", lambda rows, met: 100 * len(met) / len(rows)
    ),
    "any": partial(quantified, "ever: Were any [of|among] {} {}?", lambda _, met: bool(met)),
    "all": partial(quantified, "ever: Were [all|every] [of|among] {} {}?", lambda rows, met: met == rows),
    **{name: partial(measured, measures) for name, measures in MEASURES.items()},
    "time of the max": partial(timed, [MAX]),
    "day of the highest": highest_day,
}


# On top


def count_limit(pick):
    for words, n in (("2", 2), ("three", 3), ("5", 5), ("ten", 10), ("20", 20)):
        limit = f"[at least {words}|at_least]"
        if pick.kind == "window":
            text = f"ever: Were there {limit} {K} results {pick.words}?"
            yield Draft(text, lambda keep, n=n: len(keep(POTASSIUM)) >= n)
        else:
            yield from quantified(f"ever: Were {limit} [of|among] {{}} {{}}?", lambda _, met, n=n: len(met) >= n, pick)


def value_limit(measures, side, pick):
    for one, limit in product(measures, LIMITS):
        limit = round(limit - 4, 1) if one.shape == "change" else limit
        if limit <= 0:
            continue
        words = f"[{side} {limit:g}|{side}]"
        if pick.kind == "filter":  # "the latest result above 4 above 5" is not English
            text = f"[Of|among] {plural(pick)}, was the {one.words} {words}?"
        else:
            text = f"Was {one.of(pick)} {words}?"

        def answer(keep, one=one, limit=limit):
            value = one.value(keep(POTASSIUM))
            if abs(value - limit) < 1e-6 or value < 0:
                raise ValueError("on the limit, or a fall, whose size could be meant")
            return value > limit if side == "above" else value < limit

        yield Draft(f"ever: {text}", answer)


def since_limit(measures, pick):
    for one, days in product(measures, (7, 30, 60, 120, 190, 250, 400, 700)):
        text = f"is: Has it been [more than {days} days|above] [since|since] {one.of(pick)}?"
        yield Draft(text, lambda keep, one=one, days=days: NOW - one.choose(keep(POTASSIUM)).time > days * DAY)


def converted(measures, pick):
    for one in measures:
        text = f"value: What was {one.of(pick)}, {IN_UMOL}?"
        yield Draft(text, lambda keep, one=one: 1000 * one.value(keep(POTASSIUM)), "umol/L")


JOINS = {
    "and": ("[and|and]", lambda one, other: one and other),
    "or": ("[or|or]", lambda one, other: one or other),
    "but not": ("but [not|not]", lambda one, other: one and not other),
}


def joined(join, pick):
    words, holds = JOINS[join]
    for salt in map(below, (125, 129, 132, 136)):
        sodium = f"a {NA} result {salt.words}"
        if pick.kind == "filter":
            potassium = plural(pick).replace("the ", "an " if pick is ABNORMAL else "a ", 1).replace("lts", "lt")
            text = f"ever: Has she had {potassium.replace('were', 'was')}, {words} {sodium}?"
            yield Draft(text, lambda keep, salt=salt: holds(bool(keep(POTASSIUM)), bool(salt.keep(SODIUM))))
            continue
        for test in map(above, (4.5, 5, 5.5, 5.9)):
            if pick.kind == "window":
                opening = re.sub(r"\w", lambda letter: letter[0].upper(), pick.words, count=1)
                text = f"{opening}, did she have a {K} result {test.words} {words} {sodium}?"
            else:
                link = "but [none|not]" if join == "but not" else f"{words} any"
                text = f"Were any [of|among] {plural(pick)} {test.words}, "
                text += f"{link} [of|among] {plural(pick, NA)} {salt.words}?"

            def answer(keep, test=test, salt=salt):
                return holds(bool(test.keep(keep(POTASSIUM))), bool(salt.keep(keep(SODIUM))))

            yield Draft(f"ever: {text}", answer)


def compared(pairs, pick):
    for (one, other), side in product(pairs, ("[higher than|above]", "[lower than|below]")):
        if pick is ALL:
            text = f"Was {one.of(pick)} {side} {other.of(pick)}?"
        else:
            text = f"[Of|among] {plural(pick)}, was the {one.words} {side} the {other.words}?"

        def answer(keep, one=one, other=other, side=side):
            gap = one.value(keep(POTASSIUM)) - other.value(keep(POTASSIUM))
            if abs(gap) < 1e-6:
                raise ValueError("a tie")
            return gap > 0 if "higher" in side else gap < 0

        yield Draft(f"ever: {text}", answer)


def days_to(one, keep):
    return (one.choose(keep(POTASSIUM)).time - PROCEDURES["appendectomy"]) / DAY


def elapsed(measures, pick):
    for one in measures:
        text = f"[How many days|how_long] passed [from|from] the [appendectomy|procedure] [to|to] {one.of(pick)}?"
        yield Draft(f"duration: {text}", partial(days_to, one), "days")


def came_first(measures, pick):
    for one, name in product(measures, ("colectomy", "bronchoscopy", "colonoscopy")):
        if name not in one.of(pick):

            def answer(keep, one=one, name=name):
                return name.title() if PROCEDURES[name] < one.choose(keep(POTASSIUM)).time else "Potassium"

            yield Draft(f"name: Which [came first|earlier], the [{name}|procedure] [or|or] {one.of(pick)}?", answer)


TOPS = {
    "count at least": count_limit,
    "mean above": partial(value_limit, [MEAN], "above"),
    "max below": partial(value_limit, [MAX], "below"),
    "latest above": partial(value_limit, [LATEST], "above"),
    "time since more than": partial(since_limit, [LATEST]),
    "unit": partial(converted, [LATEST, MAX, MEAN]),
    **{f"two concepts, {join}": partial(joined, join) for join in JOINS},
    "two aggregates": partial(compared, [(MEAN, MEDIAN), (MEDIAN, MEAN)]),
    "two ordinals": partial(compared, [(SECOND, EARLIEST), (THIRD, SECOND), (LATEST, EARLIEST)]),
    "time between": partial(elapsed, [EARLIEST, LATEST, MAX]),
    "came first": partial(came_first, [EARLIEST, MAX, MIN]),
}


def both_values(measures, pick):
    for one in measures:
        text = f"value: What were {one.of(pick)} [and|and] {one.of(pick, NA)}?"
        yield Draft(text, lambda keep, one=one: [one.value(keep(POTASSIUM)), one.value(keep(SODIUM))])


def both_limits(join, measures, pick):
    words, holds = JOINS[join]
    link, denial = ("but", "[not|not] ") if join == "but not" else (words, "")
    for one, high, low in product(measures, (3.5, 4.5, 5.5), (130, 140, 148)):
        text = f"Was {one.of(pick)} [above {high}|above] {link} {one.of(pick, NA)} {denial}[below {low}|below]?"

        def answer(keep, one=one, high=high, low=low):
            return holds(one.value(keep(POTASSIUM)) > high, one.value(keep(SODIUM)) < low)

        yield Draft(f"ever: {text}", answer)


def tops_with_asks():
    """Each thing on top of each thing asked that it fits: a time has no unit, and a mean has no time."""
    for name, measures in MEASURES.items():
        tops = {"unit": converted, "two concepts, and": both_values}
        if name not in ("mean", "max", "latest"):  # those meet every scope and filter
            tops["limit"] = lambda measures, pick: value_limit(measures, "above", pick)
        if name != "change":
            join = "or" if len(name) % 2 else "but not"
            tops[f"two concepts, {join}"] = partial(both_limits, join)
            other = MEDIAN if name == "mean" else MEAN if measures[0].combine else THIRD if name != "Nth" else LATEST
            tops["comparison"] = lambda measures, pick, other=other: compared(product(measures, [other]), pick)
        if measures[0].choose:
            tops |= {"time since more than": since_limit, "time between": elapsed, "came first": came_first}
        for top, drafts in tops.items():
            yield f"{top} + {name}", list(drafts(measures, ALL))


def singular_pairs():
    """The pairs that need a sentence of their own."""
    ks, nas, peak = values(POTASSIUM), values(SODIUM), MAX.choose(POTASSIUM)
    gap = (PROCEDURES["thoracentesis"] - PROCEDURES["colectomy"]) / DAY
    span = "[between|from] the [colectomy|procedure] [and|to] the [thoracentesis|procedure]"
    share = 100 * len(ABNORMAL.keep(POTASSIUM)) / len(ks)
    yield "unit + list", f"list: List {plural(ALL)} {IN_UMOL}.", [1000 * value for value in ks], None
    yield "two concepts + list", f"list: List the {K} [and|and] {NA} results.", ks + nas, None
    yield "two concepts + count", f"count: [How many|count] {K} [or|or] {NA} results are there?", len(ks + nas), None
    text = f"ever: Were [more than 30%|above] [of|among] {plural(ALL)} {ABNORMAL.words}?"
    yield "limit + share", text, share > 30, None
    text = f"ever: Were [all|every] {K} results [above 2.5|above] [and|and] [all|every] {NA} results [below 140|below]?"
    yield "two concepts + all", text, min(ks) > 2.5 and max(nas) < 140, None
    text = f"name: Which [came first|earlier], {MAX.of(ALL)} [or|or] {MAX.of(ALL, NA)}?"
    yield "two concepts + came first", text, "Potassium" if peak.time < MAX.choose(SODIUM).time else "Sodium", None
    text = f"duration: [How many days|how_long] passed [between|from] {MAX.of(ALL)} [and|to] {MIN.of(ALL, NA)}?"
    yield "two concepts + time between", text, abs(peak.time - MIN.choose(SODIUM).time) / DAY, "days"
    text = f"ever: Were there [at least 40|at_least] {K} results [and|and] [at least 50|at_least] {NA} results?"
    yield "two concepts + count at least", text, len(ks) >= 40 and len(nas) >= 50, None
    text = f"value: What were {MAX.of(ALL)} [and|and] {MAX.of(ALL, NA)}, {IN_UMOL}?"
    yield "two concepts + unit", text, [1000 * max(ks), 1000 * max(nas)], None
    text = f"ever: Was {MEAN.of(ALL)} [above 4000 umol/L|above]?"
    yield "limit + unit", text, 1000 * mean(ks) > 4000, None
    yield "limit + time between", f"ever: Were there [more than 90 days|above] {span}?", gap > 90, None
    yield "unit + time between", f"duration: [How long|how_long] was it {span}, [in weeks|unit]?", gap / 7, "weeks"
    text = f"is: Has it been [more than ten weeks|above] [since|since] {LATEST.of(ALL)}?"
    yield "unit + time since more than", text, NOW - POTASSIUM[-1].time > 70 * DAY, None


# Pairing


def attempt(draft, *picks):
    """The draft's answer when the picks apply in turn, or None if it has none."""

    def keep(rows):
        for pick in picks:
            rows = pick.keep(rows)
        return rows

    try:
        return draft.answer(keep)
    except (IndexError, ValueError, ZeroDivisionError):
        return None


def best(group, pair, options):
    """The most telling of the (draft, picks) that have an answer."""
    seed = zlib.crc32(pair.encode())
    rng, scored = random.Random(seed), []
    for draft, picks in options:
        expected = attempt(draft, *picks)
        is_boolean = isinstance(expected, bool)
        if expected is None or not (is_boolean or expected):
            continue
        sizes = [len(pick.keep(POTASSIUM)) for pick in picks]
        if not is_boolean and min(sizes) < 2:
            continue
        misreadings = [picks[:n] + picks[n + 1 :] for n in range(len(picks))] + [picks[::-1]]
        caught = sum(attempt(draft, *others) != expected for others in misreadings)
        is_telling = expected != 100 and (not is_boolean or expected == bool(seed % 2))
        scored.append(((caught, is_telling, min(sizes) > 0, rng.random()), draft, expected))
    assert scored, f"no draft of {pair} has an answer on this chart"
    _, draft, expected = max(scored, key=lambda entry: entry[0])
    return Case(group, pair, draft.marked, expected, draft.unit)


def narrowed(inner, outer):
    """Lists what `outer` keeps of what `inner` keeps, in words that leave no doubt of the order."""
    if outer.kind != "ends":
        verb = "were taken" if outer.kind == "window" else "were"
        text = f"Which [of|among] {plural(inner)} {verb} {outer.words}?"
    elif inner.kind == "ends":
        text = f"List the {outer.words} [of|among] {plural(inner)}."
    else:
        text = f"List the {outer.words} {plural(inner).removeprefix('the ')}."
    return Draft(f"list: {text}", lambda keep: values(keep(POTASSIUM))), (inner, outer)


@cache
def cases():
    picks, found = SCOPES | FILTERS, []
    for one, other in combinations(picks, 2):
        has_order = "ends" in (picks[one][0].kind, picks[other][0].kind)  # then each order is a question of its own
        for inner, outer in ((one, other), (other, one)) if has_order else ((one, other),):
            options = [narrowed(*two) for two in product(picks[inner], picks[outer])]
            found.append(best("two ways to choose", f"{inner} + {outer}", options))
    for (part, choices), (layer, askers) in product(
        (("scope", SCOPES), ("filter", FILTERS)), (("asked", ASKS), ("on top", TOPS))
    ):
        for (name, variants), (ask, drafts) in product(choices.items(), askers.items()):
            options = [(draft, (pick,)) for pick in variants for draft in drafts(pick)]
            found.append(best(f"{part} and {layer}", f"{name} + {ask}", options))
    group = "asked and on top"
    found += [best(group, pair, [(draft, (ALL,)) for draft in drafts]) for pair, drafts in tops_with_asks()]
    found += [Case(group, *rest) for rest in singular_pairs()]
    return tuple(found)


if __name__ == "__main__":
    print(*(case.marked for case in cases()), sep="\n")
