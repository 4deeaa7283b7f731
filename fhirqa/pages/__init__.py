"""HTML for reports and for the web app. Templates escape every value, and load nothing from the network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from math import ceil, floor, log10

from jinja2 import Environment, PackageLoader, StrictUndefined


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("fhirqa", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    return environment


def render(template: str, **values: object) -> str:
    """`template` is a path inside the package, and may extend pages/base.html and import pages/plots.html."""
    return _environment().get_template(template).render(values)


@dataclass(frozen=True, slots=True)
class Point:
    x: float
    y: float
    label: str = ""
    is_marked: bool = False


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: Mapping[float, str]

    @classmethod
    def over(cls, title: str, values: Sequence[float], style: str = "g") -> "Axis":
        """With round ticks that take in the values, written in the format `style`."""
        low, high = min(values, default=0), max(values, default=1)
        rough = ((high - low) or abs(high) or 1) / 4
        power = 10.0 ** floor(log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first, last = floor(low / step + 1e-9), ceil(high / step - 1e-9)
        ticks = [number * step for number in range(first - (first == last), last + 1 + (first == last))]
        return cls(title, ticks[0], ticks[-1], {tick: format(tick, style) for tick in ticks})

    def share(self, value: float) -> float:
        return (value - self.low) / ((self.high - self.low) or 1)


@dataclass(frozen=True)
class Plot:
    """For the macro `lines`."""

    x: Axis
    y: Axis
    series: Mapping[str, Sequence[Point]]
