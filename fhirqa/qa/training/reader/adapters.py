"""Fits the reader's adapters. It needs the extra `neural`."""

import io
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from fhirqa.normalizer.models.encoder import OnnxEncoder
from fhirqa.normalizer.models.inventory import Progress, quietly
from fhirqa.qa.parsing.reading.marks import Stretch
from fhirqa.qa.parsing.reading.network import MAX_TOKENS, Arrays, linear_layers
from fhirqa.qa.parsing.roles import OF_A_POPULATION, PARTS, ROLES, WITHOUT_ROLES, Sort
from fhirqa.qa.training.reader.marked import MarkedQuestion

_RANK, _HEADS, _BATCHES_SORTED_TOGETHER = 32, 12, 40
_WARM_UP, _DROPOUT = 0.04, 0.1
_NO_LABEL = -100
_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_OUTPUTS = {"word": len(ROLES) + 1, "part": len(PARTS) + 1, "sort": len(Sort)}


@dataclass(frozen=True, slots=True)
class Schedule:
    questions: int
    rate: float
    batch: int = 24


class _Row(NamedTuple):
    tokens: list[int]
    roles: list[int]
    opens: list[int]
    parts: list[int]
    opens_part: list[int]
    sort: int


class _Network(nn.Module):
    """BERT, with the weights of the quantised graph that will run it."""

    def __init__(self, graph: Any, start: Arrays | None) -> None:
        super().__init__()
        self._base = {one.name: torch.tensor(onnx.numpy_helper.to_array(one)).to(_DEVICE) for one in graph.initializer}
        self._matrices = {name: self._restored(node.input[1]) for name, node in linear_layers(graph).items()}
        self._embeddings = [
            self._restored(f"embeddings.{name}_embeddings.weight_quantized")
            for name in ("word", "position", "token_type")
        ]
        width = self._embeddings[0].shape[1]
        first = {name: torch.randn(width, size) / 50 for name, size in _OUTPUTS.items()}
        first |= {f"{name}_bias": torch.zeros(size) for name, size in _OUTPUTS.items()}
        for name, matrix in self._matrices.items():
            first[f"{name}/down"] = torch.randn(matrix.shape[0], _RANK) / matrix.shape[0] ** 0.5
            first[f"{name}/up"] = torch.zeros(_RANK, matrix.shape[1])
        self.own = {
            name: nn.Parameter((torch.tensor(start[name]).float() if start else value).to(_DEVICE))
            for name, value in first.items()
        }

    def _restored(self, name: str) -> Tensor:
        stem = name.removesuffix("_quantized")
        return (self._base[name].float() - self._base[f"{stem}_zero_point"].float()) * self._base[f"{stem}_scale"]

    def _linear(self, given: Tensor, name: str) -> Tensor:
        base = torch.addmm(self._base[f"encoder.{name.replace('/', '.')}.bias"], given, self._matrices[name])
        return torch.addmm(base, given @ self.own[f"{name}/down"], self.own[f"{name}/up"])

    def _normed(self, given: Tensor, name: str) -> Tensor:
        weight, bias = (self._base[f"{name.replace('/', '.')}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return functional.layer_norm(given, weight.shape, weight, bias, 1e-12)

    def forward(self, tokens: Tensor) -> list[Tensor]:
        """In the order of `_OUTPUTS`."""
        (count, length), is_real = tokens.shape, tokens > 0
        words, places, types = self._embeddings
        hidden = self._normed(words[tokens] + places[:length] + types[0], "embeddings").flatten(0, 1)
        hidden = functional.dropout(hidden, _DROPOUT)
        for layer in dict.fromkeys(name.partition("/")[0] for name in self._matrices):
            query, key, value = (
                self._linear(hidden, f"{layer}/attention/self/{part}").view(count, length, _HEADS, -1).transpose(1, 2)
                for part in ("query", "key", "value")
            )
            mixed = functional.scaled_dot_product_attention(query, key, value, is_real[:, None, None])
            mixed = self._linear(mixed.transpose(1, 2).reshape(hidden.shape), f"{layer}/attention/output/dense")
            hidden = self._normed(hidden + mixed, f"encoder.{layer}/attention/output")
            wide = functional.gelu(self._linear(hidden, f"{layer}/intermediate/dense"))
            added = functional.dropout(self._linear(wide, f"{layer}/output/dense"), _DROPOUT)
            hidden = self._normed(hidden + added, f"encoder.{layer}/output")
        hidden = hidden.view(count, length, -1)
        pooled = (hidden * is_real[..., None]).sum(1) / is_real.sum(1, keepdim=True)
        return [(pooled if name == "sort" else hidden) @ self.own[name] + self.own[f"{name}_bias"] for name in _OUTPUTS]


def _labels(
    starts: Sequence[int], stretches: Sequence[Stretch], names: Sequence[str], is_known: bool
) -> tuple[list[int], list[int]]:
    """For each token, the name of its stretch and whether it opens it. The first and last token stand for no text."""
    named, opens = [_NO_LABEL] * len(starts), [_NO_LABEL] * len(starts)
    for at, start in enumerate(starts[1:-1] if is_known else (), 1):
        first, name = next(((first, name) for first, end, name in stretches if first <= start < end), (0, ""))
        named[at] = names.index(name)
        opens[at] = int(at == 1 or starts[at - 1] < first) if name else _NO_LABEL
    return named, opens


def _row(question: MarkedQuestion, tokenizer: Any) -> _Row:
    encoding, sort = tokenizer.encode(question.text), question.sort
    starts = [start for start, _ in encoding.offsets]
    roles = _labels(starts, question.spans, ROLES, sort not in WITHOUT_ROLES)
    parts = _labels(starts, question.parts, PARTS, sort in OF_A_POPULATION)
    return _Row(encoding.ids, *roles, *parts, list(Sort).index(sort))


def _batches(rows: Iterator[_Row], size: int, seed: int) -> Iterator[Sequence[_Row]]:
    """Of like lengths, so that little is padding."""
    generator = random.Random(seed)
    while pool := sorted(islice(rows, size * _BATCHES_SORTED_TOGETHER), key=lambda row: len(row.tokens)):
        starts = range(0, len(pool), size)
        yield from (pool[at : at + size] for at in generator.sample(starts, len(starts)))


def _padded(rows: Sequence[list[int]], padding: int) -> Tensor:
    longest = max(map(len, rows))
    return torch.from_numpy(np.array([row + [padding] * (longest - len(row)) for row in rows])).to(_DEVICE)


def _stretch_loss(logits: Tensor, names: Sequence[list[int]], openings: Sequence[list[int]]) -> Tensor:
    named, opens = _padded(names, _NO_LABEL), _padded(openings, _NO_LABEL)
    of_names = functional.cross_entropy(logits[..., :-1].flatten(0, 1), named.flatten(), reduction="sum")
    of_openings = functional.binary_cross_entropy_with_logits(
        logits[..., -1], (opens > 0).float(), (opens >= 0).float(), reduction="sum"
    )
    return of_names + of_openings / 2


def _loss(network: _Network, batch: Sequence[_Row]) -> Tensor:
    tokens, roles, opens, parts, opens_part, sorts = zip(*batch, strict=True)
    of_roles, of_parts, of_sorts = network(_padded(tokens, 0))
    sort_loss = functional.cross_entropy(of_sorts, torch.tensor(sorts, device=_DEVICE), reduction="sum")
    word_loss = _stretch_loss(of_roles, roles, opens) + _stretch_loss(of_parts, parts, opens_part) / 2
    return (word_loss + 2 * sort_loss) / (10 * len(batch))


def fit_adapters(
    questions: Iterable[MarkedQuestion],
    plan: Schedule,
    encoder: OnnxEncoder,
    start: Arrays | None = None,
    seed: int = 0,
    progress: Progress = quietly,
) -> bytes:
    """The weights for a `Reader`. The rate decays, as a constant one overfits."""
    torch.manual_seed(seed)
    network, tokenizer = _Network(onnx.load(encoder.graph_file()).graph, start), encoder.tokenizer(MAX_TOKENS)
    steps, weights = max(plan.questions // plan.batch, 1), list(network.own.values())
    optimiser = torch.optim.AdamW(weights, plan.rate, betas=(0.9, 0.98), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (_WARM_UP * steps), 1 - step / steps)
    )
    rows = (_row(one, tokenizer) for one in questions)
    for step, batch in enumerate(islice(_batches(rows, plan.batch, seed), steps), 1):
        optimiser.zero_grad()
        _loss(network, batch).backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(weights, 1)
        optimiser.step()
        schedule.step()
        progress("Reader", step, steps)
    arrays: dict[str, Any] = {name: one.detach().cpu().numpy().astype(np.float16) for name, one in network.own.items()}
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()
