"""qa overlap, qa overlap sample, qa overlap calibrate"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from fhirqa.commands import options
from fhirqa.commands.extract import Language, Rules
from fhirqa.commands.overlap_display import show_overlap
from fhirqa.commands.terminal import print_json, progress_bar, reporting_errors, say, warn
from fhirqa.errors import UsageError

if TYPE_CHECKING:
    from fhirqa.overlap.study.cohorts import PatientCohort
    from fhirqa.overlap.study.measuring import OverlapOptions
    from fhirqa.qa.answer import Cohort

_Data = Annotated[
    list[str] | None,
    Option(
        "--data",
        metavar="SRC",
        help="A FHIR file, folder, store or server URL, which may repeat; or a folder of OMOP tables.",
        show_default="the demo patients",
    ),
]
_Method = Annotated[Literal["verified", "paper"], Option(help="paper: the plain cosine, with no verify step.")]
_Encoder = Annotated[str | None, Option("--encoder", metavar="NAME|DIR", help="A sentence-transformers model.")]
_Window = Annotated[
    float | None, Option(metavar="DAYS", help="What was recorded outside visits joins the nearest within so many days.")
]
_WithHistory = Annotated[bool, Option("--with-history", help='Count historical mentions: "history of asthma".')]
_Jobs = Annotated[int | None, Option(metavar="N", help="Processes.", show_default="all cores")]
_Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
_Work = Annotated[
    Path | None, Option(metavar="DIR", help="Where a run keeps its work until it ends.", show_default="the cache")
]
_DEMO_COHORTS = ["type 2 diabetes", "asthma", "heart failure"]


def mount(app: typer.Typer) -> None:
    group = typer.Typer(invoke_without_command=True)
    group.callback()(reporting_errors(overlap))
    for command in (sample, calibrate):
        group.command()(reporting_errors(command))
    app.add_typer(group, name="overlap")


def overlap(
    context: typer.Context,
    data: _Data = None,
    by: Annotated[Literal["visit", "record"], Option(help="Compare within each visit, or each record.")] = "record",
    threshold: Annotated[
        list[str] | None, Option(metavar="T|DOMAIN=T", help="May repeat.", show_default="the encoder's own")
    ] = None,
    thresholds: Annotated[Path | None, Option(metavar="FILE", help="Written by `qa overlap calibrate`.")] = None,
    cohort: Annotated[
        list[str] | None, Option(metavar="CODE|PHRASE|QUESTION", help="Also report on this subpopulation. May repeat.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Gets report.html, matches.csv and overlap.json.")] = None,
    now: Annotated[
        str | None, Option(metavar="TIME", help="Ask a cohort's question as of this time.", show_default="the clock")
    ] = None,
    method: _Method = "verified",
    window: _Window = None,
    with_history: _WithHistory = False,
    vocab: options.Vocab = None,
    extend_vocab: options.ExtendVocab = None,
    model: options.ModelFolder = None,
    language: Language = None,
    rules: Rules = None,
    encoder: _Encoder = None,
    concept_map: options.ConceptMapFile = None,
    jobs: _Jobs = None,
    scheduler: _Scheduler = None,
    work: _Work = None,
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """Measure what the notes say that the codes don't, and the reverse."""
    if context.invoked_subcommand:
        if any(
            value and value != one.default for one in context.command.params if (value := context.params[str(one.name)])
        ):
            raise UsageError(f"options go after `{context.invoked_subcommand}`")
        return
    from dataclasses import replace

    from fhirqa.overlap.study.measuring import measure_overlap

    by_domain, shared = _thresholds(threshold or []), _shared_options(context)
    chosen = replace(
        shared,
        by=by,
        threshold=by_domain.pop("", None),
        domain_thresholds=by_domain,
        thresholds=thresholds,
        cohorts=_cohorts(cohort or ([] if data else _DEMO_COHORTS), data or [], now, shared),
    )
    with progress_bar() as progress:
        result = measure_overlap(*data or (), options=chosen, out=out, progress=progress)
    if result.resumed_batches:
        warn(f"Went on from an earlier run, which had compared {result.resumed_batches:,} batches of patients.")
    for warning in result.warnings():
        warn(warning)
    if as_json:
        print_json(result.to_json())
    else:
        show_overlap(result)
        say(f"\nReport: {out / 'report.html'}" if out else "\n--out DIR writes the full report.", dim=True)


def sample(
    context: typer.Context,
    data: _Data = None,
    out: Annotated[Path, Option(metavar="FILE", help="The pairs, as CSV.")] = Path("pairs.csv"),
    method: _Method = "verified",
    window: _Window = None,
    with_history: _WithHistory = False,
    vocab: options.Vocab = None,
    extend_vocab: options.ExtendVocab = None,
    model: options.ModelFolder = None,
    language: Language = None,
    rules: Rules = None,
    encoder: _Encoder = None,
    concept_map: options.ConceptMapFile = None,
    jobs: _Jobs = None,
    scheduler: _Scheduler = None,
    work: _Work = None,
) -> None:
    """Draw pairs of concepts to label, from similarity 0.35 to 1."""
    from fhirqa.overlap.study.measuring import sample_pairs
    from fhirqa.overlap.study.pairs import write_pairs

    if out.exists():
        raise UsageError(f"{out} exists, and may hold labels; remove it, or name another file with --out")
    with progress_bar() as progress:
        pairs = sample_pairs(*data or (), options=_shared_options(context), progress=progress)
    write_pairs(out, pairs)
    say(f"Wrote {len(pairs):,} pairs. Put yes or no under `similar`, then run: qa overlap calibrate {out}")


def calibrate(
    pairs: Annotated[Path, Argument(metavar="PAIRS", help="From `qa overlap sample`, with labels.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Save the result, for `qa overlap --thresholds`.")] = None,
    by_domain: Annotated[bool, Option("--by-domain", help="Also a threshold for each domain.")] = False,
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """Pick the threshold with the least weighted Gini impurity."""
    from dataclasses import asdict

    from fhirqa.overlap.study import calibration
    from fhirqa.overlap.study.pairs import distinct, read_pairs

    rows = read_pairs(pairs)
    read = distinct(rows)
    chosen = calibration.calibrate(read, by_domain)
    if len(read) < len(rows):
        warn(f"The {len(rows):,} rows hold {len(read):,} different pairs, and each counts once.")
    if unlabelled := sum(pair.similar is None for pair in read):
        warn(f"Left out: {unlabelled:,} × pair without a label, or with both.")
    if by_domain and (few := sorted({pair.domain for pair in read} - chosen.by_domain.keys())):
        warn(f"Under {calibration.ENOUGH_OF_EACH_LABEL} of each label, so no threshold for: {', '.join(few)}.")
    if out:
        chosen.write(out)
    if as_json:
        print_json(asdict(chosen))
        return
    say(f"Threshold {chosen.threshold} for {chosen.encoder} with --method {chosen.method}, {chosen.origin}.", bold=True)
    for domain, threshold in chosen.by_domain.items():
        say(f"{domain}: {threshold}")
    say(f"Use it with: qa overlap --thresholds {out}" if out else "--out FILE saves it.", dim=True)


def _shared_options(context: typer.Context) -> "OverlapOptions":
    from fhirqa.overlap.study.measuring import OverlapOptions

    given = context.params
    if not given["data"]:
        warn("No --data given: these are the synthetic demo patients.")
    names = "method", "window", "with_history", "vocab", "extend_vocab", "model", "language", "rules", "encoder"
    others = "concept_map", "jobs", "scheduler", "work"
    return OverlapOptions(**{name: given[name] for name in (*names, *others) if given[name] is not None})


def _cohorts(
    given: list[str], data: list[str], now: str | None, chosen: "OverlapOptions"
) -> list["str | PatientCohort"]:
    """Population questions are answered here, as `overlap` knows nothing of `qa`. Codes and phrases are its own."""
    from fhirqa.overlap.study.cohorts import is_only_question, may_be_question
    from fhirqa.records.omop.source import is_omop

    if not any(map(may_be_question, given)) or any(is_omop(Path(one)) for one in data):
        return list(given)
    from fhirqa.qa.engine import Engine
    from fhirqa.records.sources import open_data

    engine = Engine(chosen.model, None, chosen.vocab, chosen.extend_vocab)
    dataset, now = open_data(*data, concept_map=chosen.concept_map), options.now_for(data, now)

    def resolved(cohort: str) -> "str | PatientCohort":
        try:
            return _patient_cohort(cohort, engine.cohort(cohort, dataset, now))
        except UsageError as error:
            if is_only_question(cohort):
                raise
            warn(f"{cohort!r} is taken as the name of a coded event, because as a question: {error}")
            return cohort

    return [resolved(one) if may_be_question(one) else one for one in given]


def _patient_cohort(question: str, found: "Cohort") -> "PatientCohort":
    from fhirqa.overlap.study.cohorts import CohortCode, PatientCohort

    concepts = found.answer.population.concepts if found.answer.population else ()
    codes = dict.fromkeys(CohortCode(code, name) for one in concepts for code, name in one.codes)
    return PatientCohort(question, tuple(sorted(found.patients)), tuple(codes), len(found.undecided))


def _thresholds(given: list[str]) -> dict[str, float]:
    """By domain, with the general one under ""."""
    try:
        return {one.rpartition("=")[0].strip().lower(): float(one.rpartition("=")[2]) for one in given}
    except ValueError:
        raise UsageError("--threshold takes a number such as 0.7, or a domain's, such as drug=0.8") from None
