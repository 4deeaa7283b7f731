"""The CNN and GRU normalisers, after Limsopatham and Collier. They need the extra `neural`."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fhirqa.normalizer.models.encoder import Encoder, Vectors
from fhirqa.normalizer.models.inventory import Inventory, Normalizer, Pair, Progress, plain, quietly, targets
from fhirqa.normalizer.text.words import stem

_WIDTH = 300
_WINDOWS, _FILTERS = (1, 2, 3), 100
_HIDDEN = 150
_LONGEST = 24
_BATCH = 50
_RATE = 0.003
_DROPOUT, _WORD_DROPOUT = 0.5, 0.2


@lru_cache(maxsize=1 << 16)
def _pieces(word: str) -> tuple[str, ...]:
    """A word's embedding is the mean of these, so that a typo or an unseen inflection lands near the word."""
    marked = f"<{word}>"
    return (
        f"[{stem(word)}]",
        *(marked[start : start + size] for size in (3, 4) for start in range(len(marked) - size + 1)),
    )


class _Network(nn.Module):
    def __init__(self, architecture: str, pieces: int, pretrained_width: int, codes: int) -> None:
        super().__init__()
        self.pieces = nn.EmbeddingBag(pieces, _WIDTH, sparse=True)
        nn.init.uniform_(self.pieces.weight, -0.25, 0.25)
        width, is_cnn = _WIDTH + pretrained_width, architecture == "cnn"
        self.filters = nn.ModuleList(nn.Conv1d(width, _FILTERS, size, padding=size - 1) for size in _WINDOWS if is_cnn)
        self.gru = None if is_cnn else nn.GRU(width, _HIDDEN, batch_first=True, bidirectional=True)
        self.dropout = nn.Dropout(_DROPOUT)
        self.output = nn.Linear(_FILTERS * len(_WINDOWS) if is_cnn else 2 * _HIDDEN, codes)

    def forward(self, embedded: list[Tensor]) -> Tensor:
        lengths = torch.tensor([len(one) for one in embedded])
        padded = nn.utils.rnn.pad_sequence(embedded, batch_first=True)
        if self.gru:
            packed = nn.utils.rnn.pack_padded_sequence(padded, lengths, batch_first=True, enforce_sorted=False)
            features = nn.utils.rnn.pad_packed_sequence(self.gru(packed)[0], batch_first=True, padding_value=-1)[
                0
            ].amax(dim=1)
        else:
            maps = [layer(padded.transpose(1, 2)).relu() for layer in self.filters]
            # Windows that lie wholly in the padding are left out, so that a phrase's score is the same in any batch.
            inside = [
                torch.arange(one.shape[2]) < (lengths + size - 1)[:, None]
                for one, size in zip(maps, _WINDOWS, strict=True)
            ]
            features = torch.cat(
                [(one * mask[:, None]).amax(dim=2) for one, mask in zip(maps, inside, strict=True)], dim=1
            )
        scores: Tensor = self.output(self.dropout(features))
        return scores


class Neural(Normalizer):
    """With an encoder, each word's pretrained vector stands beside its random one. Give `arrays`, or call `fit`."""

    def __init__(
        self,
        architecture: str,
        inventory: Inventory,
        pairs: Sequence[Pair],
        encoder: Encoder | None,
        seed: int = 0,
        arrays: Mapping[str, NDArray[Any]] | None = None,
    ) -> None:
        self.inventory, self._encoder, self._seed = inventory, encoder, seed
        self._texts, _, self._counts = targets(pairs, inventory)
        pieces = sorted({piece for text in self._texts for word in text.split() for piece in _pieces(word)})
        self._numbers = {piece: number for number, piece in enumerate(pieces)}
        self._known_pieces = lru_cache(None)(
            lambda word: [self._numbers[one] for one in _pieces(word) if one in self._numbers]
        )
        width = encoder.encode(["word"]).shape[1] if encoder else 0
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._network = _Network(architecture, len(pieces), width, len(inventory.codes)).eval()
        if arrays:
            self._network.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: tensor.numpy() for name, tensor in self._network.state_dict().items()}

    def _scores(self, phrases: list[list[str]]) -> Tensor:
        every = [word for phrase in phrases for word in phrase]
        bags = list(map(self._known_pieces, every))
        starts = torch.tensor([0, *map(len, bags[:-1])]).cumsum(0)
        embedded = self._network.pieces(
            torch.tensor([number for bag in bags for number in bag], dtype=torch.long), starts
        )
        if self._encoder:
            embedded = torch.cat([embedded, 4 * torch.from_numpy(self._encoder.encode(every))], dim=1)
        scores: Tensor = self._network(list(embedded.split(list(map(len, phrases)))))
        return scores

    def fit(self, epochs: int, progress: Progress = quietly) -> None:
        """Each distinct phrase or name is one example, weighted by how often it occurs."""
        generator, network = np.random.default_rng(self._seed), self._network
        phrases, totals = list(map(_tokens, self._texts)), self._counts.sum(axis=1)
        shares, weights = torch.from_numpy(self._counts / totals[:, None]), torch.from_numpy(np.sqrt(totals))
        dense = [one for name, one in network.named_parameters() if not name.startswith("pieces")]
        optimizers = [
            torch.optim.Adam(dense, _RATE),
            torch.optim.SparseAdam(list(network.pieces.parameters()), 3 * _RATE),
        ]
        schedules = [torch.optim.lr_scheduler.LinearLR(one, 1, 0.01, epochs) for one in optimizers]
        network.train()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self._seed)
            for epoch in range(epochs):
                for rows in np.array_split(generator.permutation(len(phrases)), max(len(phrases) // _BATCH, 1)):
                    # People leave words of a name out.
                    thinned = [
                        [word for word in phrases[row] if generator.random() > _WORD_DROPOUT] or phrases[row]
                        for row in rows
                    ]
                    losses = nn.functional.cross_entropy(
                        self._scores(thinned), shares[rows], reduction="none", label_smoothing=0.05
                    )
                    network.zero_grad()
                    torch.autograd.backward((losses * weights[rows]).mean())
                    for optimizer in optimizers:
                        optimizer.step()
                for schedule in schedules:
                    schedule.step()
                progress("Normaliser epochs", epoch + 1, epochs)
        network.eval()

    def probabilities(self, phrases: Sequence[str]) -> Vectors:
        with torch.no_grad():
            result: Vectors = self._scores([_tokens(plain(phrase)) for phrase in phrases]).softmax(dim=1).numpy()
        return result


def _tokens(text: str) -> list[str]:
    return text.split()[:_LONGEST] or [""]
