import pytest

from fhirqa.qa.execution.lengths import length_of
from fhirqa.qa.execution.measurements import Limit, parse_measure, read_limit, read_unit
from fhirqa.qa.execution.numbers import whole_number, with_digits


@pytest.mark.parametrize(
    ("text", "digits"),
    [
        ("the Twenty-third of May", "the 23rd of May"),
        ("twelfth", "12th"),
        ("thirtieth", "30th"),
        ("a hundred and forty", "140"),
        ("between one hundred and two hundred", "between 100 and 200"),
        ("one hundred and fifty thousand", "150000"),
        ("two thousand five hundred", "2500"),
        ("one forty over ninety", "140/90"),
        ("one oh one point five", "101.5"),
        ("seven and a half", "7.5"),
        ("a day and a half", "1.5 day"),
        ("below point five", "below 0.5"),
        ("zero point twenty-five", "0.25"),
        ("a dozen", "12"),
        ("two dozen", "24"),
        ("half an hour", "0.5 hour"),
        ("a couple of weeks", "2 weeks"),
        ("twice", "2 times"),
        ("once", "1 time"),
        ("ſix", "ſix"),
        ("50k", "50000"),
        ("twenty nineteen", "2019"),
        ("two thousand nineteen", "2019"),
        ("three ten-day courses", "3 10-day courses"),
        ("50k/uL at some point, often, for someone", "50k/uL at some point, often, for someone"),
    ],
)
def test_with_digits(text, digits):
    assert with_digits(text) == digits


@pytest.mark.parametrize(
    ("number", "texts"),
    [
        (2, "two most recent; second; dose 2; penultimate; next-to-last; last but one; one before last; last couple"),
        (2, "before the last one; the second one; second to last one"),
        (3, "last three; first three; 3rd; third from last; last-but-two; two before the last; x3 most recent"),
        (50, "turned fifty; her 50th birthday; 50 years old"),
        (None, "last few; 6 months old; in his 40s; in his forties; aged 40 to 50; 2.5"),
    ],
)
def test_whole_number(number, texts):
    assert {text: whole_number(text) for text in texts.split("; ")} == dict.fromkeys(texts.split("; "), number)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("over 8", Limit(("8",), role="above")),
        ("≥7.5%", Limit(("7.5 %",), role="at_least")),
        ("> 140/90", Limit(("140/90",), role="above")),
        ("below 7 g/dL", Limit(("7 g/dL",), role="below")),
        ("sub-7", Limit(("7",), role="below")),
        ("65+", Limit(("65",), role="at_least")),
        ("a liter or more", Limit(("1 liter",), role="at_least")),
        ("no more than 3", Limit(("3",), role="at_most")),
        ("never above 8", Limit(("8",), role="at_most")),
        ("no lower than 90", Limit(("90",), role="at_least")),
        ("higher than", Limit((), role="above")),
        ("10 mg", Limit(("10 mg",))),
        ("6.5-7.5%", Limit(("6.5 %", "7.5 %"), role="range")),
        ("from -2 to 0", Limit(("-2", "0"), role="range")),
        ("between three and seven days", Limit(("3 days", "7 days"), is_length=True, role="range")),
        ("more than a year", Limit(("1 years",), is_length=True, role="above")),
        ("the day", Limit(("1 days",), is_length=True)),
        ("over the first 48h", Limit(("48 hours",), is_length=True)),
        ("a maximum of two nights", Limit(("2 days",), is_length=True, role="at_most")),
        ("at least twice", Limit(("2",), is_count=True, role="at_least")),
        ("on four or more occasions", Limit(("4",), is_count=True, role="at_least")),
        ("x3", Limit(("3",), is_count=True)),
    ],
)
def test_limit(text, limit):
    assert read_limit(text) == limit
    for measure in limit.measures:
        (length_of if limit.is_length else parse_measure)(measure)


@pytest.mark.parametrize(
    "text",
    [
        *("twice normal", "double", "upper limit of normal", "more than half", "over a third", "better than 7", ""),
        *("over 5 widgets", "the second year", "within the same month", "50-100k", "4 and 6", "+/- 3", "over 1/2"),
    ],
)
def test_a_limit_is_not_guessed(text):
    assert read_limit(text) is None


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("how many hrs", "hours"),
        ("(yrs)", "years"),
        ("nights", "days"),
        ("in pounds", "pounds"),
        ("(mg/dL)", "mg/dL"),
        ("in micromoles per liter", "micromoles/liter"),
        ("how long", None),
        ("length of stay", None),
    ],
)
def test_unit(text, unit):
    assert read_unit(text) == unit
