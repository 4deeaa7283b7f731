"""Phrases as unit vectors. The default runs on onnxruntime, so the base install needs no torch."""

import errno
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, cached_property
from math import inf
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fhirqa.errors import DataError

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
Vectors = NDArray[np.float32]

_TOKENIZER = "tokenizer.json"
_WEIGHTS = "onnx/model_quantized.onnx"
_DISK_ERRORS = errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENOSPC, errno.EDQUOT
_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")
_PAUSE_AFTER_FAILURE = 60  # seconds; the hub retries for half a minute, which no batch should wait for on each line
_MAX_TOKENS = 64
_VECTORS_KEPT = 50_000
_BULK_STEP = 512


class Encoder(ABC):
    """Nothing is loaded until a phrase needs it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._vectors: dict[str, Vectors] = {}

    def encode(self, texts: Sequence[str]) -> Vectors:
        kept = self._vectors = self._vectors if len(self._vectors) < _VECTORS_KEPT else {}
        if new := [text for text in dict.fromkeys(texts) if text not in kept]:
            kept.update(zip(new, self._encode(new), strict=True))
        return np.stack([kept[text] for text in texts])

    def encode_together(self, texts: Sequence[str]) -> Vectors:
        """As one batch and keeping nothing, so that the vectors never depend on what was encoded before."""
        return self._encode(list(texts))

    def encode_bulk(self, texts: Sequence[str], progress: Callable[[int], None] = lambda _: None) -> Vectors:
        """Like `encode`, on all cores and keeping nothing. `progress` is told how many texts are done."""
        distinct = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        pending, done = list(distinct) or [""], []
        for start in range(0, len(pending), _BULK_STEP):
            done.append(self._encode_on_all_cores(pending[start : start + _BULK_STEP]))
            progress(len(texts) * min(start + _BULK_STEP, len(pending)) // len(pending))
        return np.concatenate(done)[[distinct[text] for text in texts]]

    def _encode_on_all_cores(self, texts: list[str]) -> Vectors:
        return self._encode(texts)

    @abstractmethod
    def is_common(self, word: str) -> bool:
        """Whether the word is everyday enough to be one token."""

    @abstractmethod
    def _encode(self, texts: list[str]) -> Vectors: ...


class OnnxEncoder(Encoder):
    _failure, _next_try = "", -inf

    def _file(self, name: str) -> str:
        if self.name != DEFAULT_ENCODER or Path(self.name).is_dir():
            if not Path(self.name, _WEIGHTS).is_file():
                raise DataError(
                    f"{self.name}: not an encoder; give --encoder a folder with {_TOKENIZER} and {_WEIGHTS}"
                )
            return str(Path(self.name, name))
        from huggingface_hub import try_to_load_from_cache

        # Looking in the cache first means that no request is made once the files are there.
        cached = try_to_load_from_cache(self.name, name)
        if isinstance(cached, str):
            return cached
        if monotonic() > self._next_try:
            try:
                return _download()[name]
            except DataError as error:
                self._failure, self._next_try = str(error), monotonic() + _PAUSE_AFTER_FAILURE
        raise DataError(self._failure)

    def graph_file(self) -> str:
        return self._file(_WEIGHTS)

    def tokenizer(self, max_tokens: int) -> Any:
        from tokenizers import Tokenizer

        tokenizer = self._open(Tokenizer.from_file, _TOKENIZER)
        tokenizer.no_padding()
        tokenizer.enable_truncation(max_tokens)
        return tokenizer

    @cached_property
    def _tokenizer(self) -> Any:
        return self.tokenizer(_MAX_TOKENS)

    @cached_property
    def _session(self) -> Any:
        return self._open(onnx_session, _WEIGHTS)

    def _open(self, load: Any, name: str) -> Any:
        path = self._file(name)
        try:
            return load(path)
        except Exception as error:  # both libraries raise bare exceptions
            raise DataError(f"{path}: not a usable encoder file ({error}); delete it, and fetch it again") from None

    def is_common(self, word: str) -> bool:
        return len(self._tokenizer.encode(word, add_special_tokens=False).ids) == 1

    def _encode_on_all_cores(self, texts: list[str]) -> Vectors:
        first = self._encode(texts[:1])  # loads the model before threads race to
        with ThreadPoolExecutor(os.cpu_count()) as pool:  # onnxruntime releases the GIL
            return np.concatenate([first, *pool.map(self._encode, ([text] for text in texts[1:]))])

    def _encode(self, texts: list[str]) -> Vectors:
        # One at a time: int8 scales are set by the batch, so a vector would depend on its neighbours.
        vectors = []
        for text in texts:
            ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            vectors.append(self._session.run(None, inputs)[0][0].mean(axis=0))
        stacked: Vectors = np.stack(vectors)
        stacked /= np.linalg.norm(stacked, axis=1, keepdims=True)
        return stacked


def onnx_session(graph: str | bytes, save_as: Path | None = None, is_optimised: bool = False) -> Any:
    """On one thread. `save_as` gets the graph optimised for any processor, which then opens sooner."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.intra_op_num_threads = 1
    if save_as:
        options.graph_optimization_level, options.optimized_model_filepath = levels.ORT_ENABLE_EXTENDED, str(save_as)
    if is_optimised:
        options.graph_optimization_level = levels.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(graph, options)


def _download() -> dict[str, str]:
    """Both files at once, so that one run with a network is enough."""
    from huggingface_hub import hf_hub_download

    try:
        return {name: str(hf_hub_download(DEFAULT_ENCODER, name, token=False)) for name in (_WEIGHTS, _TOKENIZER)}
    except Exception as error:  # the hub raises its HTTP library's errors as well as its own
        if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
            cause, fix = f"saved ({error.strerror})", "set HF_HOME to a folder that can be written"
        else:
            cause = f"downloaded ({type(error).__name__})"
            fix = f"with a network, run `hf download {DEFAULT_ENCODER} {_TOKENIZER} {_WEIGHTS}`"
        raise DataError(
            f"the encoder {DEFAULT_ENCODER} is needed, and could not be {cause}; "
            f"{fix}, or give --encoder a folder with its files"
        ) from None


class TorchEncoder(Encoder):
    """Any sentence-transformers model."""

    @cached_property
    def _model(self) -> Any:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError:
            raise DataError(f"the encoder {self.name} needs the extra `neural`: pip install 'fhirqa[neural]'") from None
        with suppress(OSError, ValueError):  # no request is made for one that is in the cache
            return SentenceTransformer(self.name, device="cpu", local_files_only=True)
        try:
            return SentenceTransformer(self.name, device="cpu")
        except (OSError, ValueError) as error:
            raise DataError(f"the encoder {self.name} could not be loaded ({error})") from None

    def is_common(self, word: str) -> bool:
        return len(self._model.tokenizer.tokenize(word)) == 1

    def _encode(self, texts: list[str]) -> Vectors:
        vectors: Vectors = self._model.encode(texts, normalize_embeddings=True, show_progress_bar=False)
        return vectors


@cache
def load_encoder(name: str = DEFAULT_ENCODER) -> Encoder:
    """A folder, or a model's name on huggingface.co."""
    if name == DEFAULT_ENCODER or Path(name, _WEIGHTS).exists():
        return OnnxEncoder(name)
    is_torch = any(Path(name, file).exists() for file in ("modules.json", "config.json"))
    # Anything else is a slip, which OnnxEncoder names when it is first needed.
    return (
        TorchEncoder(name) if is_torch or (_HUB_NAME.fullmatch(name) and not Path(name).exists()) else OnnxEncoder(name)
    )
