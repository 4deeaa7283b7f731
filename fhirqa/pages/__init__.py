"""HTML for reports and for the web app. Templates escape every value, and load nothing from the network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from math import ceil, floor, log10
from typing import Any

from dateutil.rrule import DAILY, HOURLY, MONTHLY, YEARLY, rrule
from jinja2 import Environment, PackageLoader, StrictUndefined

_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400
_TIME_UNITS: tuple[tuple[int, Any, str], ...] = (
    (366 * _DAY, YEARLY, "%Y"),
    (31 * _DAY, MONTHLY, "%Y-%m"),
    (_DAY, DAILY, "%Y-%m-%d"),
    (3600, HOURLY, "%Y-%m-%d %H:00Z"),
)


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
    is_faint: bool = False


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

    @classmethod
    def over_time(cls, instants: Sequence[float]) -> "Axis":
        """For seconds since the epoch, with ticks at the starts of years, months, days or hours, in UTC."""
        margin = (max(instants) - min(instants)) / 40 or _DAY
        low, high = min(instants) - margin, max(instants) + margin
        length, frequency, style = next((unit for unit in _TIME_UNITS if high - low > 2 * unit[0]), _TIME_UNITS[-1])
        if not (datetime.min - _EPOCH).total_seconds() < low < high < (datetime.max - _EPOCH).total_seconds():
            return cls("", low, high, {})
        first, last = (_EPOCH + timedelta(seconds=one) for one in (low, high))
        start = datetime.strptime(first.strftime(style), style) if first.year > 999 else first
        interval = ceil((high - low) / length / (6 if frequency == YEARLY else 3 if frequency == HOURLY else 4))
        ticks = rrule(frequency, start, interval).between(first, last)
        return cls("", low, high, {(tick - _EPOCH).total_seconds(): tick.strftime(style) for tick in ticks})

    def share(self, value: float) -> float:
        return (value - self.low) / ((self.high - self.low) or 1)


@dataclass(frozen=True)
class Plot:
    """For the macro `lines`."""

    x: Axis
    y: Axis
    series: Mapping[str, Sequence[Point]]
    shaded: tuple[float, float] | None = None  # a stretch of x
