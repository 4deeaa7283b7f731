"""HTML for reports and for the web app. Templates escape every value, and load nothing from the network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, datetime, time
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400
_YEAR = 365.2425 * _DAY
_ROOM = 60  # uniplot counts in characters; this gives about four labels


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
    def over(cls, title: str, values: Sequence[float], as_percent: bool = False) -> "Axis":
        """With round ticks."""
        low, high = min(values, default=0), max(values, default=1)
        margin = (high - low) / 25 or abs(high) / 10 or 1
        low, high = low - margin, high + margin
        ticks = _round_numbers(low, high)
        return cls(title, low, high, {one: f"{100 * one:g}%" if as_percent else f"{one:g}" for one in ticks})

    @classmethod
    def over_time(cls, walls: Sequence[float]) -> "Axis":
        """For times as `wall_seconds` gives them."""
        margin = (max(walls) - min(walls)) / 25 or _DAY
        low, high = min(walls) - margin, max(walls) + margin
        ticks = _round_times(low, high)
        style = _style_for(ticks)
        return cls("", low, high, {wall_seconds(tick): tick.strftime(style) for tick in ticks})

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


def wall_seconds(wall: datetime) -> float:
    """A place on a time axis, which keeps the clock that a time was written on."""
    return (wall.replace(tzinfo=None) - _EPOCH).total_seconds()


def _round_numbers(low: float, high: float) -> list[float]:
    from uniplot.axis_labels.extended_talbot_labels import extended_talbot_labels

    found = extended_talbot_labels(low, high, _ROOM)
    # Its sums leave dust, and a negative zero.
    return [0.0 if abs(one) < (high - low) / 1e6 else float(f"{one:.12g}") for one in found.labels] if found else []


def _round_times(low: float, high: float) -> list[datetime]:
    from uniplot.axis_labels.datetime_labels import datetime_labels

    # Its steps of several years slip on leap years, so those are taken as numbers.
    if high - low > 4 * _YEAR:
        years = _round_numbers(*(_EPOCH.year + one / _YEAR for one in (low, high)))
        return [datetime(int(one), 1, 1) for one in years if one.is_integer() and MINYEAR <= one <= MAXYEAR]
    found = datetime_labels(low, high, _ROOM)
    return [one for one in found.labels.tolist() if isinstance(one, datetime)] if found else []


def _style_for(ticks: Sequence[datetime]) -> str:
    if any(one.time() != time.min for one in ticks):
        return "%Y-%m-%d %H:%M"
    return "%Y-%m-%d" if any(one.day > 1 for one in ticks) else "%Y-%m" if any(one.month > 1 for one in ticks) else "%Y"


@dataclass(frozen=True)
class Plot:
    """For the macro `lines`."""

    x: Axis
    y: Axis
    series: Mapping[str, Sequence[Point]]
    shaded: tuple[float, float] | None = None  # a stretch of x
