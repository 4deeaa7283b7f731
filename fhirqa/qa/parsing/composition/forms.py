"""From a derivation to its logical form: coordination, negation and comparison, around values and verdicts."""

from dataclasses import replace
from functools import reduce

from fhirqa.grammar.tree import Call, Form
from fhirqa.qa.parsing.composition.queries import (
    HEADS,
    ORDERS,
    SUBJECTS,
    Group,
    Misfit,
    Query,
    is_bare_comparison,
    limit_of,
)
from fhirqa.qa.parsing.composition.selecting import Selector
from fhirqa.qa.parsing.composition.selections import call
from fhirqa.qa.parsing.composition.values import as_modifier, value_form, with_unit
from fhirqa.qa.parsing.composition.verdicts import MEASURES, against, verdict_form
from fhirqa.qa.parsing.reading.marks import Mark
from fhirqa.qa.parsing.roles import (
    AGGREGATES,
    CONDITIONS,
    EXTREMES,
    LIMITS,
    NAMES,
    PERIODS,
    SELECTORS,
    SLICES,
    STAYS,
    YES_OR_NO,
    Sort,
)
from fhirqa.qa.parsing.wording import has_word, small_words

_HEAD_OF = {Sort.TIME: "when", Sort.COUNT: "count", Sort.DURATION: "how_long"}
_SORT_OF = {"when": Sort.TIME, "count": Sort.COUNT, "how_long": Sort.DURATION, "since": Sort.DURATION}
_UPWARD, _DOWNWARD = {"up", "above", "at_least", "high"}, {"down", "below", "at_most", "low"}
_CHOICES = SELECTORS | {"arrival", "at_discharge"}
# A head that is only a noun or a restatement beside one of these others.
_SAID_BY = {
    "dose": {
        "when",
        "count",
        "since",
        "how_long",
        "trend",
        "sum",
        "mean",
        "median",
        "change",
        "route",
        "instructions",
        "why",
        "who",
    },
    "how_long": {"since", "age"},
    "count": {"how_long", "since", "share", "mean", "dose"},
    "where": {"admitted_from", "discharged_to", "specimen", "organism"},
    "trend": {"change"},
    "result": HEADS - {"result"},
    "status": HEADS - {"status", "result"},
    "when": {"age", "since"},
}


def form_of(selector: Selector, query: Query, sort: Sort) -> Form:
    """Raises Misfit where the operators' types leave a mark with nothing to do."""
    query = _tidied(query, sort)
    query = _with_members(selector, query, sort)
    if query.has("earlier", "later"):
        return _which_first(selector, query, sort)
    if pair := _compared(query, sort):
        return _comparison(selector, query, pair, sort)
    if group := _to_expand(query, sort):
        return _expanded(selector, query, group, sort)
    if sort in YES_OR_NO:
        if (moves := query.of("up", "down")) and (limits := _amounts(query)):
            amount = form_of(selector, query.without(limits[0], "ever").implying("change"), Sort.VALUE)
            return against(limits[0], amount) if len(moves) == 1 else _misfit(*moves)
        return verdict_form(selector, query, sort)
    if moves := query.of("up", "down"):
        if len({one.role for one in moves}) > 1 or sort in (Sort.LIST, Sort.LIST_NOW):
            return (
                value_form(selector, query.without(*moves).implying("trend"), sort)
                if query.has(NAMES)
                else _misfit(*moves)
            )
        change = value_form(selector, _tidied(query.without(*moves).implying("change"), sort), sort)
        return call("fall", change) if moves[0].role == "down" else change
    return value_form(selector, query, sort)


def _misfit(*marks: Mark) -> Form:
    raise Misfit(*marks)


def _tidied(query: Query, sort: Sort) -> Query:
    """With the head that the sort implies, and without words that say again what others do."""
    if odd := [one for one in query.of("change") if has_word(one.text, "relative_change")]:
        raise Misfit(*odd)
    has_parts = any(part.has(HEADS) for one in query.groups for part in one.parts)
    if sort in _HEAD_OF and not has_parts and not query.has(HEADS & _SORT_OF.keys(), "age", "share"):
        query = query.implying(_HEAD_OF[sort])
    if not query.head and any(has_word(one.text, "of_a_stay") for one in query.of("how_long")) and not query.modifiers:
        query = query.implying("admission")
    if sort is Sort.TIME and not query.has(EXTREMES, AGGREGATES, LIMITS):
        query = query.without(PERIODS)  # "which year?" is "when?"
    if query.has("via"):
        query = query.without("route") if query.has(HEADS - {"route"}) or sort is not Sort.VALUE else query
    if query.has("count") and query.has("sum"):
        query = query.without("sum" if sort is Sort.COUNT else "count")
    if query.has("count", "how_long") and query.has("distinct") and query.has("how_long"):
        query = query.without("distinct")
    if query.has("dose") and query.has("when", "since", "count") and query.has("drug"):
        query = query.implying("given") if not query.has("prescribed") else query
    for role, others in _SAID_BY.items():
        is_kept = role == "count" and (sort is Sort.COUNT or query.has(PERIODS)) and not query.has("how_long", "since")
        query = query.without(role) if query.has(role) and query.has(others) and not is_kept else query
    for move, limits in (("up", {"above", "at_least", "high", "max"}), ("down", {"below", "at_most", "low", "min"})):
        if query.has(move) and query.has(limits) and not _amounts(query) and not query.modified("versus", "from"):
            query = query.without(move)  # "dropped below 8"
    if sort not in YES_OR_NO:
        query = query.without("every") if not query.has(PERIODS) or query.has("every") else query
        if query.has("recently") and query.has(AGGREGATES - {"trend"}, EXTREMES):
            raise Misfit(*query.of("recently"))
        if query.has("previous") and sort in (Sort.LIST, Sort.COUNT):
            query = query.without("previous")
    # "Her age at the first admission" is about that admission.
    stays = [one for one in query.modified("during", "closest", "same_day") if one.query.head]
    if stays and not query.head and not any(one.query.head for one in query.modifiers if one.second):
        if query.has("age") or (stays[0].query.has(STAYS, "visit") and not query.has("organism", "specimen")):
            query = query.without(stays[0]) + stays[0].query
    return query


def _with_members(selector: Selector, query: Query, sort: Sort) -> Query:
    """A chart may hold a panel's results without the panel."""
    names = query.of("test")
    if (
        not names
        or sort not in (Sort.VALUE, Sort.LIST, Sort.LIST_NOW)
        or query.has(HEADS - {"result"}, CONDITIONS - {"date"})
    ):
        return query
    parts = tuple(Query((replace(names[0], text=one),)) for one in selector.linker.members(names[0].text))
    return (
        query.without(names[0]) + Query(groups=(Group(Mark("and", ""), parts, (None,) * len(parts)),))
        if parts
        else query
    )


def _amounts(query: Query) -> list[Mark]:
    """The limits that are on the size of a change."""
    limits = (one for one in query.of(LIMITS) if not is_bare_comparison(one))
    return [
        one
        for one in limits
        if "by" in one.gap
        or one.plain.split()[0] in small_words("amounts")
        or one.plain[0] in ">≥"
        and query.has("down", "change")
    ]


def _to_expand(query: Query, sort: Sort) -> Group | None:
    """The group whose parts are questions of their own. Any other joins sets or conditions."""
    for group in query.groups:
        is_denial = group.role == "not" and group.joint.plain in small_words("denials") and sort in YES_OR_NO
        if group.is_condition and not is_denial:
            are_limits = sort in YES_OR_NO and query.has(MEASURES) and any(one.has(LIMITS) for one in group.parts)
            are_times = group.role == "and" and not any(one.has(CONDITIONS - {"date"}) for one in group.parts)
            are_exclusive = (
                group.role == "and" and sort is Sort.EVER and not query.has(SELECTORS, "every") and _are_opposed(group)
            )
            if (
                are_limits
                or are_exclusive
                or (are_times and sort not in (Sort.LIST, Sort.COUNT) and not _is_a_stretch(group))
            ):
                return group
            continue
        are_sets = not any(group.sorts) and not any(
            one.has(HEADS, SELECTORS, SLICES, "arrival", "at_discharge") for one in group.parts
        )
        is_counted = sort is Sort.COUNT or any(
            limit_of(one).is_count or one.first < group.parts[0].marks[0].first
            for one in query.of(LIMITS)
            if group.parts[0].marks
        )
        is_pooled = (group.role == "or" and (sort not in YES_OR_NO or query.has(SELECTORS) or is_counted)) or (
            group.role == "and" and sort is Sort.COUNT and any(one.role == "sum" for one in query.everything())
        )
        if not (are_sets and is_pooled) and (group.role != "not" or sort in YES_OR_NO):
            return group
    return None


def _is_a_stretch(group: Group) -> bool:
    """ "After the surgery and before discharge"."""
    roles = [own.role for one in group.parts for own in one.modifiers]
    return len(set(roles)) == len(roles) > 0 and (
        len(roles) < len(group.parts)
        or set(roles) != {"before", "after"}
        or len({one.modifiers[0].query.head for one in group.parts if one.modifiers[0].query.head}) > 1
    )


def _are_opposed(group: Group) -> bool:
    """ "Has it been high and low?" is not about one result."""
    roles = {role for one in group.parts for role in one.roles}
    return {"high", "low"} <= roles or {"positive", "negative"} <= roles


def _expanded(selector: Selector, query: Query, group: Group, sort: Sort) -> Form:
    rest = query.without(group)
    if group.role == "not":
        (part,) = group.parts
        is_over = part.has("current") or (sort is Sort.IS and not (rest + part).has("ever", "date"))
        return call("negation", form_of(selector, rest + part, Sort.IS if is_over else Sort.EVER))
    if not rest.has(SLICES):
        rest = rest.without(*(one for one in rest.of("every") if has_word(one.text, ("both",)) or not query.has(CONDITIONS)))
    forms, named = [], next((one for one in group.parts if one.head), Query())
    for number, (part, own) in enumerate(zip(group.parts, group.sorts, strict=True)):
        if not (part.head or rest.head):
            part = _completed(part, named)
        elif number and part.has(NAMES) and not part.has(HEADS, CONDITIONS, SELECTORS) and not own:
            part += (
                group.parts[0].only(SUBJECTS - NAMES.keys() - STAYS)
                if not part.has(SUBJECTS - NAMES.keys())
                else Query()
            )
        if sort in YES_OR_NO:
            own = own if own in YES_OR_NO else Sort.EVER if part.has("ever") else sort
        else:
            heads = (rest + part).of(HEADS)
            is_headless = any(one.has(HEADS) for one in group.parts) and not heads
            own = (
                _SORT_OF.get(heads[0].role, Sort.VALUE)
                if heads and part.has(HEADS)
                else own or (Sort.VALUE if is_headless and sort in _HEAD_OF else sort)
            )
        forms.append(form_of(selector, rest + part, own))
    operator = "together" if sort not in YES_OR_NO else "both" if group.role == "and" else "either"
    return reduce(lambda first, second: call(operator, first, second), forms)


def _completed(part: Query, whole: Query) -> Query:
    """A part that names no subject is about the other's, and about its very records unless it chooses its own."""
    chooses = part.has(_CHOICES, SLICES, "date", "ever", "count") or bool(part.modifiers)
    if not chooses and part.has(HEADS, CONDITIONS) and whole.has(_CHOICES, SLICES):
        return part + whole.without(HEADS, *whole.of(CONDITIONS - {"date"}) * part.has(CONDITIONS))
    shared = whole.only(SUBJECTS, "via")
    return (
        part
        + shared
        + (Query(whole.only("date").marks, whole.modifiers) if not part.has("date") and not part.modifiers else Query())
    )


def _compared(query: Query, sort: Sort) -> tuple[Query, Query, Query] | None:
    """What is said of both, the side that is asked about, and the side that it is set against."""
    moves = query.has("up", "down", "change") or any(map(is_bare_comparison, query.marks))
    for modifier in query.modifiers:
        if modifier.query.roles == {"aged"}:
            continue
        rest = query.without(modifier)
        if modifier.second and moves:
            return rest, modifier.second, modifier.query
        if modifier.role in LIMITS | {"versus"} or (
            moves and modifier.role in ("from", "since") and not modifier.query.has(STAYS, NAMES.keys() - {"test"})
        ):
            other = modifier.query
            if len(other.modifiers) == 1 and other.modifiers[0].role == "versus" and not other.marks:
                other = other.modifiers[0].query
            return rest + Query((modifier.joint,) if modifier.role in LIMITS else ()), Query(), other
    groups = [one for one in query.groups if one.role == "and" and len(one.parts) == 2]
    if (
        query.has("change")
        and groups
        and all(one.has(_CHOICES, "date", AGGREGATES) or one.modifiers for one in groups[0].parts)
    ):
        return query.without(groups[0]), groups[0].parts[1], groups[0].parts[0]
    if (
        query.has("up", "down", "change")
        and query.has("last")
        and not query.has(SLICES, AGGREGATES - {"change", "trend"})
    ):
        return query, Query(), Query().implying("previous")
    return None


def _comparison(selector: Selector, query: Query, sides: tuple[Query, Query, Query], sort: Sort) -> Form:
    shared, this, other = sides
    bare = [one for one in shared.marks if is_bare_comparison(one)]
    directions = [
        *bare,
        *shared.of("up", "down"),
        *(() if bare or shared.has("up", "down") else shared.of("high", "low")),
    ]
    limits = [one for one in shared.of(LIMITS) if one not in bare] if shared.has("up", "down", "change") else []
    rest = shared.without(*directions, *limits, "change", "trend", "ever", "unit", "recently")
    if any(has_word(one.text, "of_number") and rest.head and one.first < rest.head.first for one in bare):
        rest = rest.implying("count") if not rest.has(AGGREGATES, "how_long", "output", "intake", "drug") else rest
    this, other = _sides(rest, this, other)
    first, second = (form_of(selector, one, Sort.COUNT if one.has("count") else Sort.VALUE) for one in (this, other))
    if len({one.role in _UPWARD for one in directions}) > 1:
        return _misfit(*directions) if sort in YES_OR_NO else call("difference", second, first)
    is_down = bool(directions) and directions[0].role in _DOWNWARD
    if sort in YES_OR_NO and not limits:
        role = directions[0].role if directions else ""
        if role in ("at_least", "at_most"):
            return call("negation", call("is_less" if role == "at_least" else "is_greater", first, second))
        if role in ("", "equal"):
            same = call("is_equal", first, second)
            return call("negation", same) if shared.has("change") else same if role else _misfit(*query.marks)
        return call("is_less" if is_down else "is_greater", first, second)
    if not (directions or shared.has("change")):
        return call("together", first, second)
    if not shared.has("change", "up", "down"):
        raise Misfit(*directions)
    is_a_spread = not directions and (this.has(EXTREMES) and other.has(EXTREMES))
    change = call("spread" if is_a_spread else "difference", second, first)
    change = call("fall", change) if is_down else change
    if sort in YES_OR_NO:
        return against(limits[0], change)
    return _misfit(*limits) if limits else with_unit(change, shared)


def _sides(shared: Query, this: Query, other: Query) -> tuple[Query, Query]:
    """Each side takes what it leaves unsaid from the other."""
    this += shared
    stays = (Query(modifiers=tuple(one.modified("during"))) for one in (this, other))
    own_stay, other_stay = stays
    if not this.head:
        this += other.only(SUBJECTS)
    elif not other.head:
        other += this.only(SUBJECTS, "via", "dose")
    if not other.has(AGGREGATES, "how_long") and (not other.has(_CHOICES) or this.has("how_long")):
        other += this.only(AGGREGATES, PERIODS, "how_long", EXTREMES if not other.has(_CHOICES) else ())
        other += this.only(CONDITIONS - {"date", "via"}) if this.has("count") else Query()
    if other.has("previous") and not other.has(STAYS):
        scope = Query(modifiers=this.modifiers) if this.has(ORDERS) else Query()
        landmark = this.without(HEADS) if this.has(_CHOICES) else this.without(HEADS).implying("last")
        return this, other.without("previous").implying("last") + scope + as_modifier("before", landmark)
    if this.has(_CHOICES) and other.has(_CHOICES):
        this += other_stay if not this.modifiers and not this.has("date") else Query()
        other += own_stay if not other.modifiers and not other.has("date") else Query()
        this += other.only("date") if not this.has("date") and not this.modifiers else Query()
        other += this.only("date") if not other.has("date") and not other.modifiers else Query()
    elif not other.has(_CHOICES, "date") and not other.modifiers:
        other += Query(this.only(_CHOICES, "date").marks, this.modifiers)
    return this, other


def _which_first(selector: Selector, query: Query, sort: Sort) -> Form:
    (order, *_), others = query.of("earlier", "later"), query.modified("versus")
    rest = query.without("earlier", "later", *others)
    if others and sort in YES_OR_NO:
        relation = replace(others[0], joint=replace(order, role="before" if order.role == "earlier" else "after"))
        return form_of(selector, (rest + Query(modifiers=(relation,))).implying("start"), sort)
    groups = [one for one in rest.groups if one.role != "not" and len(one.parts) == 2]
    if len(groups) != 1 or sort in YES_OR_NO:
        raise Misfit(order)
    parts = [rest.without(groups[0], "when") + one for one in groups[0].parts]
    named = next((one for one in parts if one.head), Query())
    default = "first" if order.role == "earlier" or rest.has("start") else "last"
    parts = [one if one.head else one + named.only(SUBJECTS) for one in parts]
    records: list[Call] = [
        selector.landmark(one if one.has(SELECTORS, "end") else one.implying(default)) for one in parts
    ]
    return call("came_first" if order.role == "earlier" else "came_last", *records)
