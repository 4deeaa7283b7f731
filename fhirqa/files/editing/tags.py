"""The XML of a workbook's parts, as text.

A tree would not do: ElementTree renames the prefixes that Excel's `mc:Ignorable` lists, and minidom takes seconds
for a sheet. No element that is handled here holds another of its own name.
"""

import re


def pattern(tag: str) -> re.Pattern[str]:
    """Matches a whole element, with any prefix."""
    return re.compile(rf"<((?:\w+:)?{tag})(?=[\s/>])[^>]*?(?:/>|>.*?</\1>)", re.DOTALL)


def elements(xml: str, tag: str) -> list[str]:
    return [found[0] for found in pattern(tag).finditer(xml)]


def first(xml: str, tag: str) -> str:
    """Empty if there is none."""
    return found[0] if (found := pattern(tag).search(xml)) else ""


def prefix_of(element: str) -> str:
    return found[1] if (found := re.match(r"<(\w+:)", element)) else ""


def attribute(element: str, name: str) -> str:
    return found[2] if (found := re.match(rf"""<[^>]*?\s{name}\s*=\s*(["'])(.*?)\1""", element)) else ""


def with_attributes(element: str, **values: object) -> str:
    """None removes one."""
    start, _, rest = element.partition(">")
    start, end = (start[:-1], "/>") if start.endswith("/") else (start, ">")
    for name, value in values.items():
        start = re.sub(rf"""\s{name}\s*=\s*(["']).*?\1""", "", start) + ("" if value is None else f' {name}="{value}"')
    return start + end + rest


def inside(element: str) -> str:
    return element.partition(">")[2].rpartition("<")[0]


def with_inside(element: str, xml: str) -> str:
    start = element.partition(">")[0].removesuffix("/")
    return f"{start}>{xml}</{start[1:].split()[0]}>"
