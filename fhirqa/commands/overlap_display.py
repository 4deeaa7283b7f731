"""What `qa overlap` prints."""

from typing import TYPE_CHECKING

from fhirqa.commands.terminal import print_table, say

if TYPE_CHECKING:
    from fhirqa.overlap.report.results import Overlap, Share

_SHOWN, _CODES_SHOWN = 5, 10


def _cell(share: "Share") -> str:
    interval = " ({:.0%} to {:.0%})".format(*share.interval) if share.interval else ""
    return f"{share.share:.0%}{interval}, {share.matched:,} of {share.total:,}" if share.total else "–"


def show_overlap(result: "Overlap") -> None:
    threshold = result.thresholds.threshold
    groups, notes = result.spread("groups", result.by), result.spread("notes", result.by)
    say(
        f"{groups.count:,} patients and {notes.total:,} notes, by {result.by}, at threshold {threshold}. "
        "Brackets hold 95% intervals.\n"
    )
    parts = [("All", None, ""), *((one.capitalize(), one, "") for one in result.domains)]
    parts += [(f"Cohort: {one}", None, one) for one in result.cohorts]
    print_table(
        ("", "Codes found in text", "Text found in codes"),
        [
            (
                name,
                _cell(result.share("coded", None, domain, cohort)),
                _cell(result.share("text", None, domain, cohort)),
            )
            for name, domain, cohort in parts
        ],
    )
    for cohort in result.cohorts:
        if codes := result.cohort_codes(cohort):
            say(f"\nCodes that the cohort {cohort} took in:", bold=True)
            say("\n".join(f"{one.patients or '':>7}  {one.name}  {one.code}".rstrip() for one in codes[:_CODES_SHOWN]))
            if len(codes) > _CODES_SHOWN:
                say(f"{'':>7}  and {len(codes) - _CODES_SHOWN:,} more, which --json and the report list")
    for title, listed in (
        ("written but never coded", result.unmatched("text")),
        ("coded but never written", result.unmatched("coded")),
    ):
        if listed:
            say(f"\nMost often {title}, in patients:", bold=True)
            say("\n".join(f"{one.unmatched_patients:>7,}  {one.name}" for one in listed[:_SHOWN]))
