"""What one running app serves."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from math import inf
from pathlib import Path
from time import monotonic
from typing import Annotated

from fastapi import Depends, Request

from fhirqa.qa.engine import Engine
from fhirqa.qa.execution.timeframes import parse_now
from fhirqa.records.dataset import Dataset
from fhirqa.records.model.chart import Chart, Patient
from fhirqa.web.annotate.corpus_file import CorpusFile
from fhirqa.web.review.mapping_decisions import Review


@dataclass
class Site:
    open_data: Callable[[], Dataset]
    engine: Engine
    corpus: CorpusFile
    now: str | None = None
    default_patient: str | None = None
    listed: tuple[str, ...] = ()  # the patients to offer; with none, everyone
    author: str = ""
    is_demo: bool = False
    fresh_for: float = inf  # seconds; a server's charts change while the app runs
    pairs: Path | None = None
    review: Review | None = None
    _data: Dataset = field(init=False)
    _opened: float = field(init=False)

    def __post_init__(self) -> None:
        self._open()

    def _open(self) -> None:
        self._data, self._opened = self.open_data(), monotonic()

    @property
    def data(self) -> Dataset:
        if monotonic() - self._opened > self.fresh_for:
            self._open()
        return self._data

    @property
    def patients(self) -> tuple[Patient, ...]:
        return tuple(self.data.chart(who).patient for who in self.listed) or self.data.patients

    def typed_chart(self, who: str | None) -> Chart:
        """By an id, identifier or name that a caller gave."""
        return self.data.chart(who or self.default_patient)

    def chart(self, who: str | None) -> Chart:
        """The pages name a patient by id."""
        return self.data.chart_by_id(who) if who else self.typed_chart(None)

    def moment(self, given: str | None = None) -> datetime:
        """The clock is read to the end of its minute, so that questions share one view of a chart."""
        chosen = given or self.now
        return parse_now(chosen) if chosen else parse_now(None).replace(second=59, microsecond=0)


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


Served = Annotated[Site, Depends(_site)]
