"""Fits the reader's adapters. It needs the extra `neural`."""

import io
import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from fhirqa.normalizer.models.encoder import OnnxEncoder
from fhirqa.normalizer.models.inventory import Progress, quietly
from fhirqa.qa.parsing.reading.network import MAX_TOKENS, Arrays, linear_layers
from fhirqa.qa.parsing.roles import ROLES, UNANSWERABLE, Sort
from fhirqa.qa.training.reader.marked import MarkedQuestion

_RANK, _HEADS, _BATCH, _BATCHES_SORTED_TOGETHER = 32, 12, 24, 40
_WARM_UP, _DROPOUT = 0.04, 0.1
_NO_LABEL = -100
_Row = tuple[list[int], list[int], list[int], int]  # tokens, their roles, whether they open a span, the sort


class _Network(nn.Module):
    """BERT, with the weights of the quantised graph that will run it."""

    def __init__(self, graph: Any, start: Arrays | None) -> None:
        super().__init__()
        self._base = {one.name: torch.tensor(onnx.numpy_helper.to_array(one)) for one in graph.initializer}
        self._matrices = {name: self._restored(node.input[1]) for name, node in linear_layers(graph).items()}
        self._embeddings = [
            self._restored(f"embeddings.{name}_embeddings.weight_quantized")
            for name in ("word", "position", "token_type")
        ]
        width = self._embeddings[0].shape[1]
        first = {"word": torch.randn(width, len(ROLES) + 1) / 50, "word_bias": torch.zeros(len(ROLES) + 1)}
        first |= {"sort": torch.randn(width, len(Sort)) / 50, "sort_bias": torch.zeros(len(Sort))}
        for name, matrix in self._matrices.items():
            first[f"{name}/down"] = torch.randn(matrix.shape[0], _RANK) / matrix.shape[0] ** 0.5
            first[f"{name}/up"] = torch.zeros(_RANK, matrix.shape[1])
        self.own = {
            name: nn.Parameter(torch.tensor(start[name]).float() if start else value) for name, value in first.items()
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

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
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
        return hidden @ self.own["word"] + self.own["word_bias"], pooled @ self.own["sort"] + self.own["sort_bias"]


def _row(question: MarkedQuestion, tokenizer: Any) -> _Row:
    encoding, spans = tokenizer.encode(question.text), question.spans
    roles, opens = [_NO_LABEL] * len(encoding.ids), [_NO_LABEL] * len(encoding.ids)
    for at, (start, _) in enumerate(encoding.offsets[1:-1] if question.sort not in UNANSWERABLE else (), 1):
        first, role = next(((first, role) for first, end, role in spans if first <= start < end), (0, ""))
        roles[at] = ROLES.index(role)
        opens[at] = int(start == first) if role else _NO_LABEL
    return encoding.ids, roles, opens, list(Sort).index(question.sort)


def _batches(rows: Iterator[_Row], seed: int) -> Iterator[Sequence[_Row]]:
    """Of like lengths, so that little is padding."""
    generator = random.Random(seed)
    while pool := sorted(islice(rows, _BATCH * _BATCHES_SORTED_TOGETHER), key=lambda row: len(row[0])):
        starts = range(0, len(pool), _BATCH)
        yield from (pool[at : at + _BATCH] for at in generator.sample(starts, len(starts)))


def _loss(network: _Network, batch: Sequence[_Row]) -> Tensor:
    tokens, roles, opens = (
        nn.utils.rnn.pad_sequence([torch.tensor(row[part]) for row in batch], True, _NO_LABEL if part else 0)
        for part in range(3)
    )
    of_words, of_sorts = network(tokens)
    role_loss = functional.cross_entropy(of_words[..., :-1].flatten(0, 1), roles.flatten(), reduction="sum")
    opening = of_words[..., -1][opens >= 0], opens[opens >= 0].float()
    span_loss = functional.binary_cross_entropy_with_logits(*opening, reduction="sum")
    sort_loss = functional.cross_entropy(of_sorts, torch.tensor([row[3] for row in batch]), reduction="sum")
    return (role_loss + span_loss / 2 + 2 * sort_loss) / (10 * _BATCH)


def fit_adapters(
    questions: Iterable[MarkedQuestion],
    count: int,
    encoder: OnnxEncoder,
    rate: float,
    start: Arrays | None = None,
    seed: int = 0,
    progress: Progress = quietly,
) -> bytes:
    """The weights for a `Reader`, after `count` questions. The rate decays, as a constant one overfits."""
    torch.manual_seed(seed)
    network, tokenizer = _Network(onnx.load(encoder.graph_file()).graph, start), encoder.tokenizer(MAX_TOKENS)
    steps, weights = max(count // _BATCH, 1), list(network.own.values())
    optimiser = torch.optim.AdamW(weights, rate, betas=(0.9, 0.98), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (_WARM_UP * steps), 1 - step / steps)
    )
    for step, batch in enumerate(islice(_batches((_row(one, tokenizer) for one in questions), seed), steps), 1):
        optimiser.zero_grad()
        _loss(network, batch).backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(weights, 1)
        optimiser.step()
        schedule.step()
        progress("Reader", step, steps)
    arrays: dict[str, Any] = {name: one.detach().numpy().astype(np.float16) for name, one in network.own.items()}
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()
