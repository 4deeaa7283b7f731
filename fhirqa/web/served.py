"""What one running app serves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from math import inf
from pathlib import Path
from threading import Lock
from time import monotonic
from typing import Annotated

from fastapi import Depends, Request

from fhirqa.qa.answer import Answer
from fhirqa.qa.engine import Engine, time_of_asking
from fhirqa.qa.summary.values import Summary
from fhirqa.records.dataset import Dataset
from fhirqa.records.model.chart import Chart, Patient
from fhirqa.web.annotate.corpus_file import CorpusFile
from fhirqa.web.review.mapping_decisions import Review

LONGEST_THREAD = 50  # questions that one may follow


@dataclass
class Site:
    """The pages and the API ask through it. It hands the engine what `qa ask` would, and decides nothing itself."""

    open_data: Callable[[], Dataset]
    engine: Engine
    corpus: CorpusFile
    now: str | None = None
    listed: tuple[str, ...] = ()  # the patients to offer; with none, everyone
    is_demo: bool = False
    fresh_for: float = inf  # seconds; a server's charts change while the app runs
    pairs: Path | None = None
    review: Review | None = None
    _data: Dataset = field(init=False)
    _opened: float = field(init=False)
    _opening: Lock = field(init=False, default_factory=Lock)

    def __post_init__(self) -> None:
        self._open()

    def _open(self) -> None:
        self._data, self._opened = self.open_data(), monotonic()

    @property
    def data(self) -> Dataset:
        with self._opening:  # opening asks no server
            if monotonic() - self._opened > self.fresh_for:
                self._open()
            return self._data

    @property
    def patients(self) -> tuple[Patient, ...]:
        return tuple(self.data.chart(who).patient for who in self.listed) or self.data.patients

    def chart(self, own_id: str | None) -> Chart:
        """The pages name a patient by id."""
        return self.data.chart_by_id(own_id) if own_id else self.typed_chart(None)

    def typed_chart(self, who: str | None) -> Chart:
        """By an id, identifier or name that a caller gave."""
        return self.data.chart(who or self.data.default_patient)

    def time(self, given: str | None) -> str | None:
        """None leaves it to the engine, which takes the clock or the end of a chart that lies in the future."""
        return (given or "").strip() or self.now

    def moment(self, chart: Chart, given: str | None) -> datetime:
        """The time that the engine takes as now."""
        return time_of_asking(chart, self.time(given))[0]

    def ask(self, question: str, whom: Chart | Dataset, now: str | None, follows: Sequence[str] = ()) -> Answer:
        """`follows` are the questions before it, oldest first. They are asked again, so that nothing is kept."""
        last = None
        for earlier in follows:
            answer = self.engine.ask(earlier, whom, self.time(now), last)
            last = answer if answer.can_be_followed else last
        return self.engine.ask(question, whom, self.time(now), last)

    def run(self, form: str, whom: Chart | Dataset, now: str | None) -> Answer:
        return self.engine.run(form, whom, self.time(now))

    def summarize(self, chart: Chart, now: str | None) -> Summary:
        return self.engine.summarize(chart, self.time(now))


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


Served = Annotated[Site, Depends(_site)]
