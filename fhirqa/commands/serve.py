"""qa serve"""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fhirqa.commands import options
from fhirqa.commands.terminal import progress_bar, say, warn
from fhirqa.errors import UsageError

if TYPE_CHECKING:
    from fhirqa.web.review.mapping_decisions import Review


def serve(
    data: options.Data = None,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8000,
    patient: Annotated[list[str] | None, Option(metavar="WHO", help="List only this patient. May repeat.")] = None,
    now: options.Now = None,
    model: options.ModelFolder = None,
    encoder: options.EncoderName = None,
    vocab: options.Vocab = None,
    extend_vocab: options.ExtendVocab = None,
    notes: options.Notes = True,
    concept_map: options.ConceptMapFile = None,
    corpus: Annotated[
        Path | None, Option(metavar="FILE.jsonl", help="Where annotations are kept.", show_default="corpus.jsonl")
    ] = None,
    pairs: Annotated[Path | None, Option(metavar="FILE", help="From `qa overlap sample`, to label.")] = None,
    review: Annotated[Path | None, Option(metavar="SHEET", help="From `qa map --review`, to work through.")] = None,
    loinc: Annotated[Path | None, Option(metavar="TABLE", help="The LOINC table, for --review.")] = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but loopback needs FHIRQA_WEB_TOKEN.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A name by which browsers reach this machine. May repeat.")
    ] = None,
    tls_cert: Annotated[Path | None, Option(metavar="FILE", help="A PEM certificate, for HTTPS.")] = None,
    tls_key: Annotated[Path | None, Option(metavar="FILE", help="Its key, if in a file of its own.")] = None,
    encoding: options.Encoding = None,
) -> None:
    """Serve pages for asking, annotating and reviewing, and a JSON API."""
    from fhirqa.qa.engine import Engine
    from fhirqa.qa.execution.timeframes import parse_now
    from fhirqa.records.sources import open_data
    from fhirqa.web import server
    from fhirqa.web.access import TOKEN_VARIABLE, Access, is_loopback
    from fhirqa.web.annotate.corpus_file import CorpusFile
    from fhirqa.web.app import create_app
    from fhirqa.web.review.pairs import checked_file
    from fhirqa.web.served import Site

    access = Access(host, tuple(allow_host or ()), os.environ.get(TOKEN_VARIABLE, "").strip())
    parse_now(now)  # slips should not wait for the data to load
    # Questions about the demo's patients would spoil a real corpus.
    annotations = CorpusFile(corpus or Path("corpus.jsonl" if data else "demo-corpus.jsonl"))
    annotations.read()
    pairs, mappings = checked_file(pairs) if pairs else None, _review(review, loinc, encoder)
    site = Site(
        partial(open_data, *data or (), concept_map=concept_map),
        Engine(model, encoder, vocab or (), extend_vocab or (), notes),
        annotations,
        now=options.now_for(data, now),
        listed=tuple(patient or ()),
        is_demo=not data,
        fresh_for=options.fresh_for(data),
        pairs=pairs,
        review=mappings,
    )
    for who in site.listed:
        site.typed_chart(who)
    options.report_outdated(site.data)
    options.report_skipped(site.data.skipped)
    if not (is_loopback(host) or tls_cert):
        warn("Without --tls-cert, the token and the charts cross the network unencrypted.")

    def announce(url: str) -> None:
        say(f"Serving {'the data' if data else 'the synthetic demo patients'} at {url}", bold=True)
        say(f"Annotations go to {annotations.path.resolve()}. Ctrl-C stops.")

    with suppress(KeyboardInterrupt):
        server.run(create_app(site, access), host, port, tls_cert, tls_key, announce)


def _review(review: Path | None, loinc: Path | None, encoder: str | None) -> "Review | None":
    from fhirqa.mapper.loinc.index import LoincIndex
    from fhirqa.mapper.mapper import Mapper
    from fhirqa.mapper.review.rows import Status
    from fhirqa.mapper.review.sheet import ReviewSheet, check_name
    from fhirqa.mapper.terms import Example
    from fhirqa.normalizer.models.encoder import DEFAULT_ENCODER
    from fhirqa.web.review.mapping_decisions import Review

    if not (review or loinc):
        return None
    if not (review and loinc):
        raise UsageError("--review and --loinc go together")
    check_name(review)
    with progress_bar() as progress:
        sheet = ReviewSheet(review, index := LoincIndex.open(loinc, progress))
    approved = [Example(row.term, row.loinc) for row in sheet.read() if row.status is Status.APPROVED]
    return Review(sheet, Mapper(index, approved, encoder=encoder or DEFAULT_ENCODER))
