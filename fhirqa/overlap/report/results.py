"""The figures of a run."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any, get_args

import numpy as np

from fhirqa.normalizer.models.encoder import DEFAULT_ENCODER
from fhirqa.normalizer.vocabulary.compiled import Domain
from fhirqa.overlap.matching.points import Side
from fhirqa.overlap.matching.thresholds import Thresholds
from fhirqa.overlap.report.tally import EVERYONE, Key, Tally
from fhirqa.overlap.study.cohorts import Cohort, CohortCode, PatientCohort
from fhirqa.overlap.study.grouping import By
from fhirqa.overlap.study.languages import ENGLISH
from fhirqa.overlap.study.pairs import PER_DOMAIN, Pair

DIRECTIONS: dict[Side, str] = {"coded": "coded_in_text", "text": "text_in_coded"}

_LISTED = 25


@dataclass(frozen=True, slots=True)
class Share:
    """`interval` holds 95% of the shares in resamples of the patients. One patient gives none."""

    matched: int
    total: int
    share: float | None
    interval: tuple[float, float] | None


@dataclass(frozen=True, slots=True)
class Spread:
    count: int
    total: int
    quartiles: tuple[float, float, float] | None


@dataclass(frozen=True, slots=True)
class Unmatched:
    """A concept, with how many patients have it on one side, and how many of those never on the other."""

    code: str
    name: str
    domain: str
    unmatched_patients: int
    patients: int
    examples: list[tuple[str, str]]  # sentences, each with its patient


@dataclass(frozen=True)
class Overlap:
    tally: Tally
    by: By
    thresholds: Thresholds
    definitions: tuple[Cohort, ...]  # of the cohorts
    window: float | None
    with_history: bool
    resumed_batches: int

    @property
    def cohorts(self) -> tuple[str, ...]:
        return tuple(one.name for one in self.definitions)

    def cohort_codes(self, cohort: str) -> list[CohortCode]:
        """Those that the cohort took in, the commonest first."""
        if isinstance(own := self.definitions[self.cohorts.index(cohort)], PatientCohort):
            return list(own.codes)
        taken = sorted(item for item in self.tally.cohort_codes.items() if item[0][0] == cohort)
        return [CohortCode(code, name, count) for (_, code, name), count in sorted(taken, key=lambda item: -item[1])]

    def share(self, side: Side, by: By | None = None, domain: str | None = None, cohort: str = EVERYONE) -> Share:
        """How many of a side's concepts are found on the other."""
        keys = [(cohort, by or self.by, side, one) for one in ([domain] if domain else Domain)]
        matched, unmatched = (sum(self.tally.counts[*key, value] for key in keys) for value in (True, False))
        if not (total := matched + unmatched):
            return Share(0, 0, None, None)
        found, drawn = np.sum([self.tally.resamples[key] for key in keys if key in self.tally.resamples], axis=0)
        # Where all the concepts are one patient's, every resample is a multiple of them.
        if not (drawn % total).any():
            return Share(matched, total, matched / total, None)
        low, high = np.quantile(found[drawn > 0] / drawn[drawn > 0], (0.025, 0.975)).round(4).tolist()
        return Share(matched, total, matched / total, (low, high))

    def spread(self, measure: str, by: By, cohort: str = EVERYONE) -> Spread:
        met = sorted(
            (key[3], count) for key, count in self.tally.sizes.items() if key[:3] == (cohort, by, measure) and count
        )
        if not met:
            return Spread(0, 0, None)
        values, counts = np.array(met).T
        places = (counts.sum() - 1) * np.array([0.25, 0.5, 0.75])
        below, above = (values[counts.cumsum().searchsorted(at, "right")] for at in (np.floor(places), np.ceil(places)))
        return Spread(int(counts.sum()), int(values @ counts), tuple((below + (above - below) * (places % 1)).tolist()))

    def curve(self, side: Side, by: By) -> list[tuple[float, float]]:
        """The share that would be matched at each threshold."""
        bins = {key[2]: count for key, count in self.tally.curve.items() if key[:2] == (by, side)}
        total = sum(bins.values())
        return [(at / 100, sum(n for one, n in bins.items() if one >= at) / total) for at in range(101) if total]

    def unmatched(self, side: Side) -> list[Unmatched]:
        """Most often on this side and nowhere in the patient's record on the other."""
        never = [(-count, key[:4]) for key, count in self.tally.concepts.items() if key[0] == side and not key[4]]
        examples = {key[1:5]: items for key, items in self.tally.draws.items() if key[0] == "example"}
        return [
            Unmatched(
                key[1],
                key[2],
                key[3],
                -minus,
                self.tally.concepts[*key, True] - minus,
                [one[1:] for one in examples.get(key, ())],
            )
            for minus, key in sorted(never, key=lambda one: (one[0], one[1][2].lower(), one[1]))[:_LISTED]
        ]

    def pairs(self) -> list[Pair]:
        """For each grouping, side, domain and step of similarity, up to five. None comes twice.

        Their order hides the step.
        """
        origin = self.thresholds.encoder, self.thresholds.method
        drawn = sorted((item, key) for key, items in self.tally.draws.items() if key[0] == "pair" for item in items)
        pairs, taken = [], Counter[Key]()
        for _, own in groupby(drawn, key=lambda one: one[0][0]):
            (_, concept, best_match, similarity), cell = min(own, key=lambda one: taken[one[1]])
            if taken[cell] < PER_DOMAIN:
                taken[cell] += 1
                pairs.append(Pair(concept, best_match, None, similarity, cell[3], cell[2], cell[1], *origin))
        return pairs

    def left_out(self, what: str) -> Counter[str]:
        own = [(-count, key[1]) for key, count in self.tally.left_out.items() if key[0] == what and count]
        if what == "unread":
            lacking = ((key, count) for key, count in self.tally.languages.items() if key[1])
            own += [(-count, f"note in {language}, with no {lack} for it") for (language, lack), count in lacking]
        return Counter({reason: -minus for minus, reason in sorted(own)})

    @property
    def domains(self) -> list[str]:
        met = {key[3] for key in self.tally.counts}
        return [domain.value for domain in Domain if domain in met]

    def warnings(self) -> list[str]:
        """What a reader must know to trust the figures."""
        found = [
            f"{title}: " + "; ".join(f"{count:,} × {reason}" for reason, count in counts.items()) + "."
            for what, title in (
                ("unread", "Notes that could not be read"),
                ("skipped", "Left out"),
                ("vocabulary", "Left out of the vocabulary"),
                ("nameless", "Without a name, so matched only by code"),
            )
            if (counts := self.left_out(what))
        ]
        patients, silent = self.spread("notes", "record").count, self.tally.sizes[EVERYONE, "record", "notes", 0]
        if silent:
            found.append(f"{silent:,} of {patients:,} patients have no note, so none of their codes is found in text.")
        if self.by == "visit" and (outside := self.left_out("outside visits")):
            listing = " and ".join(f"{count:,} {what}" for what, count in outside.items())
            found.append(
                f"Outside visits, so not counted by visit: {listing}. --window DAYS joins them to the nearest."
            )
        foreign = sum(
            count for (language, lack), count in self.tally.languages.items() if language != ENGLISH and not lack
        )
        if foreign and self.thresholds.encoder == DEFAULT_ENCODER:
            found.append(
                f"{foreign:,} notes are not in English, and the encoder knows no other language, so it misses synonyms "
                "and translations. Give --encoder a multilingual one."
            )
        return found + [warning for one in self.definitions for warning in self._cohort_warnings(one)]

    def _cohort_warnings(self, cohort: Cohort) -> Iterator[str]:
        is_chosen = isinstance(cohort, PatientCohort)
        if not self.spread("groups", "record", cohort.name).count:
            yield f"No {'patient' if is_chosen else 'coded event'} is in the cohort {cohort.name!r}."
        if isinstance(cohort, PatientCohort) and cohort.undecided:
            yield f"Left out of the cohort {cohort.name!r}: {cohort.undecided:,} × patient whose chart cannot tell."

    def to_json(self) -> dict[str, Any]:
        def shares(by: By, cohort: str = EVERYONE, domain: str | None = None) -> dict[str, Any]:
            return {name: asdict(self.share(side, by, domain, cohort)) for side, name in DIRECTIONS.items()}

        def figures(by: By, cohort: str = EVERYONE) -> dict[str, Any]:
            groups = self.spread("groups", by, cohort)
            return {
                **shares(by, cohort),
                "by_domain": {domain: shares(by, cohort, domain) for domain in self.domains},
                "patients": groups.count,
                "groups": groups.total,
                "notes": self.spread("notes", by, cohort).total,
            }

        return {
            **figures(self.by),
            "by": self.by,
            "method": self.thresholds.method,
            "encoder": self.thresholds.encoder,
            "threshold": self.thresholds.threshold,
            "domain_thresholds": dict(self.thresholds.by_domain),
            "groupings": {by: figures(by) for by in get_args(By)},
            "cohorts": {
                cohort: figures(self.by, cohort) | {"codes": [one._asdict() for one in self.cohort_codes(cohort)]}
                for cohort in self.cohorts
            },
            "written_never_coded": [_listed(one) for one in self.unmatched("text")],
            "coded_never_written": [_listed(one) for one in self.unmatched("coded")],
            "unread_notes": dict(self.left_out("unread")),
            "modified_mentions": dict(self.left_out("modified")),
            "outside_visits": dict(self.left_out("outside visits")),
            "skipped": dict(self.left_out("skipped")),
            "warnings": self.warnings(),
        }


def _listed(concept: Unmatched) -> dict[str, Any]:
    """Without its sentences: JSON ends up in logs."""
    return {key: value for key, value in asdict(concept).items() if key != "examples"}
