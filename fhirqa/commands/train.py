"""qa train and qa eval"""

from pathlib import Path
from typing import Annotated

from typer import Option

from fhirqa.commands import options
from fhirqa.commands.terminal import print_json, print_table, progress_bar, say, warn
from fhirqa.errors import UsageError

Corpora = Annotated[
    list[Path],
    Option("--corpus", metavar="FILE", help="JSON Lines, CSV or quEHRy XML. May repeat.", show_default=False),
]
Normalizer = Annotated[str, Option("--normalizer", metavar="hybrid|cnn|rnn", help="The concept normaliser.")]
Pretrained = Annotated[bool, Option("--pretrained", help="Give the CNN or RNN the encoder's word vectors.")]
Epochs = Annotated[int, Option("--epochs", help="For the CNN or RNN.")]
TuneReader = Annotated[
    bool, Option("--tune-reader", help="Also tune the network that reads questions. Needs the extra `neural`.")
]
Seed = Annotated[int, Option("--seed")]


def train(
    corpus: Corpora,
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to make or replace.", show_default=False)],
    data: options.Data = None,
    now: options.Now = None,
    normalizer: Normalizer = "hybrid",
    pretrained: Pretrained = False,
    epochs: Epochs = 50,
    seed: Seed = 0,
    tune_reader: TuneReader = False,
    encoder: options.EncoderName = None,
    encoding: options.Encoding = None,
) -> None:
    """Train the parser and a concept normaliser on your own annotated questions."""
    from fhirqa.corpus.files import read_corpus
    from fhirqa.normalizer.models.trained import Settings
    from fhirqa.qa.execution.timeframes import parse_now
    from fhirqa.qa.model import check_folder
    from fhirqa.qa.training import training
    from fhirqa.qa.training.mistakes import mistakes

    settings = Settings(normalizer, pretrained, epochs, seed, tune_reader)
    moment = parse_now(options.now_for(data, now))
    check_folder(out)
    annotations = read_corpus(*corpus)
    with options.opened(data) as dataset:
        with progress_bar() as progress:
            trainer = training.Trainer(annotations, dataset, settings, encoder, progress)
            model = trainer.model(progress)
        model.save(out)
        lessons, wordings = model.lessons, len(model.lessons.wordings) + len(model.lessons.refused)
        learned = f"{len(lessons.phrases.keys() | lessons.ruled_out):,} new phrases and {wordings:,} new wordings"
        say(f"Trained on {len(annotations):,} questions, with {learned}.\nUse it with --model {out}")
        with progress_bar() as progress:
            wrong = mistakes(trainer.examples, model, dataset, moment, progress)
    say(f"\nIt gets {len(annotations) - len(wrong):,} of them right{', and these wrong:' if wrong else '.'}", bold=True)
    for one in wrong:
        say(f"{one.annotation.origin}: {one.annotation.bracketed}\n  expected: {one.expected}\n  given: {one.given}")
    if unanswered := sum(not one.annotation.is_grounded for one in trainer.examples):
        warn(f"{unanswered:,} questions have no answer in the data, and taught only the parser.")


def evaluate(
    corpus: Corpora,
    data: options.Data = None,
    now: options.Now = None,
    loo: Annotated[bool, Option("--loo", help="Leave one out.")] = False,
    folds: Annotated[int | None, Option(metavar="K", help="Cross-validate in K folds.")] = None,
    by_patient: Annotated[bool, Option("--by-patient", help="Keep a patient's questions in one fold.")] = False,
    test: Annotated[Path | None, Option(metavar="FILE", help="Train on the corpus and test on this.")] = None,
    normalizer: Normalizer = "hybrid",
    pretrained: Pretrained = False,
    epochs: Epochs = 50,
    seed: Seed = 0,
    tune_reader: TuneReader = False,
    encoder: options.EncoderName = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a page with the errors.")] = None,
    as_json: options.Json = False,
    encoding: options.Encoding = None,
) -> None:
    """Measure the parser, the normaliser and the answers on questions held out from training."""
    from fhirqa.corpus.files import read_corpus
    from fhirqa.files.writing import write_text
    from fhirqa.normalizer.models.trained import Settings
    from fhirqa.qa.training import evaluation

    options.check_report(report)
    methods = [loo, folds is not None, test is not None]
    if sum(methods) > 1 or not (any(methods) or by_patient) or (test and by_patient):
        raise UsageError("give one of --loo, --folds K and --test FILE; --by-patient goes with the first two")
    settings, annotations = Settings(normalizer, pretrained, epochs, seed, tune_reader), read_corpus(*corpus)
    method = evaluation.Method(folds, by_patient, read_corpus(test) if test else ())
    with options.opened(data) as dataset, progress_bar() as progress:
        result = evaluation.evaluate(
            annotations, dataset, method, settings, options.now_for(data, now), encoder, progress
        )
    if as_json:
        print_json(result.to_json())
    else:
        say(f"{len(result.outcomes):,} questions, {result.method}, {normalizer} normaliser.", bold=True)
        for header, rows in result.tables.items():
            say("")
            print_table(header, rows)
    if report:
        write_text(report, result.to_html())
