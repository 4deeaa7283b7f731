"""The reader: the default encoder with small trained adapters. It gives each word's role, and the question's sort."""

import hashlib
import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fhirqa.errors import DataError
from fhirqa.files.writing import cache_folder, replacing
from fhirqa.normalizer.models.encoder import OnnxEncoder, Vectors, onnx_session

MAX_TOKENS = 512
Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, slots=True)
class Word:
    text: str  # in lower case
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Scores:
    """Probabilities. The columns are in the order of `roles.ROLES`, `roles.Sort` and `roles.PARTS`."""

    question: str
    words: tuple[Word, ...]
    roles: Vectors  # a row for each word
    opens: Vectors  # for each word, that it starts a span
    sorts: Vectors
    parts: Vectors  # a row for each word
    opens_part: Vectors


class Reader:
    """`weights` is an .npz with two small matrices for each linear layer of the encoder, and the output layers."""

    def __init__(self, weights: bytes, encoder: OnnxEncoder) -> None:
        self.weights, self.encoder = weights, encoder

    @cached_property
    def arrays(self) -> Arrays:
        return np.load(io.BytesIO(self.weights), allow_pickle=False)  # type: ignore[no-any-return]

    @cached_property
    def _outputs(self) -> dict[str, Vectors]:
        return {name: self.arrays[name].astype(np.float32) for name in self.arrays if "/" not in name}

    @cached_property
    def _tokenizer(self) -> Any:
        return self.encoder.tokenizer(MAX_TOKENS)

    @cached_property
    def _session(self) -> Any:
        """The spliced graph is kept, as importing `onnx` to make it takes longer than all the rest of a question."""
        import onnxruntime

        base = Path(self.encoder.graph_file())
        identity = self.weights + f"{base.resolve()} {base.stat().st_size} {onnxruntime.__version__}".encode()
        kept = cache_folder() / "readers" / f"{hashlib.sha256(identity).hexdigest()[:24]}.onnx"
        if not kept.is_file():
            graph = _spliced(base, self.arrays)
            try:
                with replacing(kept) as file:
                    onnx_session(graph, save_as=file)
            except DataError:  # asking needs no folder that can be written
                return onnx_session(graph)
        return onnx_session(str(kept), is_optimised=True)

    def read(self, question: str) -> Scores:
        encoding = self._tokenizer.encode(question.encode(errors="replace").decode())  # it refuses surrogates
        ids = np.array([encoding.ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        hidden, layers = self._session.run(None, inputs)[0][0], self._outputs
        owners, offsets = encoding.word_ids[1:-1], encoding.offsets[1:-1]
        firsts = [at for at, owner in enumerate(owners) if not at or owner != owners[at - 1]]
        pieces = list(zip(firsts, [*firsts[1:], len(owners)], strict=False))
        spans = ((offsets[first][0], offsets[end - 1][1]) for first, end in pieces)

        def of_words(layer: str) -> tuple[Vectors, Vectors]:
            """The layer's last column says whether a word opens a stretch."""
            logits = hidden[1:-1] @ layers[layer] + layers[f"{layer}_bias"]
            means = np.array([logits[first:end, :-1].mean(axis=0) for first, end in pieces], dtype=np.float32)
            return _softmax(means.reshape(len(pieces), logits.shape[1] - 1)), 1 / (1 + np.exp(-logits[firsts, -1]))

        return Scores(
            question,
            tuple(Word(question[start:end].lower(), start, end) for start, end in spans),
            *of_words("word"),
            _softmax(hidden.mean(axis=0) @ layers["sort"] + layers["sort_bias"]),
            *of_words("part"),
        )


def _softmax(logits: Vectors) -> Vectors:
    raised: Vectors = np.exp(logits - logits.max(axis=-1, keepdims=True))
    raised /= raised.sum(axis=-1, keepdims=True)
    return raised


def linear_layers(graph: Any) -> dict[str, Any]:
    """The encoder's quantised products, by names such as `layer.0/attention/self/query`."""
    nodes = (node for node in graph.node if node.op_type == "MatMulInteger")
    return {node.name.removeprefix("/encoder/").removesuffix("/MatMul_quant"): node for node in nodes}


def _spliced(base: Path, adapters: Arrays) -> bytes:
    """The encoder's graph, with x·down·up added to the output of each linear layer."""
    import onnx
    from onnx.helper import make_node

    try:
        model = onnx.load(base)
    except Exception as error:  # protobuf's own
        raise DataError(f"{base}: not a usable encoder file ({error}); delete it, and fetch it again") from None
    layers = linear_layers(model.graph)
    if {f"{name}/down" for name in layers} != {name for name in adapters if name.endswith("/down")}:
        raise DataError(f"{base}: the reader's adapters do not fit this encoder; it needs Xenova/all-MiniLM-L6-v2")
    sums = {f"/encoder/{name}/Add": name for name in layers}
    nodes = []
    for node in model.graph.node:
        nodes.append(node)
        if name := sums.get(node.name):
            given, result = layers[name].input[0].removesuffix("_quantized"), node.output[0]
            node.output[0] = f"{name}/base"
            nodes += [
                make_node("MatMul", [given, f"{name}/down"], [f"{name}/narrow"]),
                make_node("MatMul", [f"{name}/narrow", f"{name}/up"], [f"{name}/wide"]),
                make_node("Add", [f"{name}/base", f"{name}/wide"], [result]),
            ]
            for key in (f"{name}/down", f"{name}/up"):
                model.graph.initializer.append(onnx.numpy_helper.from_array(adapters[key].astype(np.float32), key))
    graph = onnx.helper.make_graph(nodes, "reader", model.graph.input, model.graph.output, model.graph.initializer)
    spliced = onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    return bytes(spliced.SerializeToString())
