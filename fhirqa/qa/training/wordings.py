"""Learns the shapes of whole wordings, where the parser and the site's phrases do not give them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from fhirqa.qa.parsing.shapes import Shape
from fhirqa.qa.training.examples import Example


def learn_wordings(examples: Sequence[Example], phrases: Mapping[str, str]) -> dict[str, dict[str, Shape]]:
    """A wording's commonest shape for each family of records, where a question that has that shape is misread."""
    groups: dict[str, dict[str, list[Example]]] = defaultdict(lambda: defaultdict(list))
    misread = {str(own.wording) for one in examples if not (own := one.attempt(phrases)).is_right}
    for example in examples:
        wording = example.attempt(phrases).wording
        if str(wording) in misread:
            for family in {wording.family, ""}:
                groups[str(wording)][family].append(example)
    learned = {}
    for text, families in sorted(groups.items()):
        shapes = {family: _commonest(own, phrases) for family, own in sorted(families.items())}
        if any(_is_needed(shapes[family], own, phrases) for family, own in families.items()):
            learned[text] = {family: shape for family, shape in shapes.items() if not family or shape != shapes[""]}
    return learned


def _commonest(examples: list[Example], phrases: Mapping[str, str]) -> Shape:
    """A tie goes to the shape that the parser reads."""
    votes = Counter(one.wanted for one in examples)
    read = {one.wanted for one in examples if one.attempt(phrases).is_right}
    return max(votes, key=lambda shape: (votes[shape], shape in read))


def _is_needed(shape: Shape, examples: list[Example], phrases: Mapping[str, str]) -> bool:
    return any(one.wanted == shape and not one.attempt(phrases).is_right for one in examples)
