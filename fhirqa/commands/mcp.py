"""qa mcp"""

from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from time import monotonic

from fhirqa.commands import options
from fhirqa.errors import DataError


def mcp(
    data: options.Data = None,
    now: options.Now = None,
    model: options.ModelFolder = None,
    encoder: options.EncoderName = None,
    vocab: options.Vocab = None,
    extend_vocab: options.ExtendVocab = None,
    notes: options.Notes = True,
    concept_map: options.ConceptMapFile = None,
    encoding: options.Encoding = None,
) -> None:
    """Give an agent read-only tools, over the Model Context Protocol on standard input and output."""
    if not find_spec("mcp"):
        raise DataError("qa mcp needs the extra `mcp`: pip install 'fhirqa[mcp]'")
    from fhirqa.agents.server import Server
    from fhirqa.agents.tools import Tools
    from fhirqa.qa.engine import Engine
    from fhirqa.qa.execution.timeframes import parse_now
    from fhirqa.records.dataset import Dataset
    from fhirqa.records.sources import open_data

    @lru_cache(maxsize=1)
    def opened(period: float) -> Dataset:
        return open_data(*data or (), concept_map=concept_map)

    parse_now(now := options.now_or_demo_day(data, now))
    engine, fresh_for = Engine(model, encoder, vocab or (), extend_vocab or (), notes), options.fresh_for(data)
    tools = Tools(engine, lambda: opened(monotonic() // fresh_for), now)
    options.report_skipped(tools.data().skipped)
    with suppress(KeyboardInterrupt):
        Server(tools).run("stdio")
