"""How similar two concepts must be to count as one. A threshold belongs to one encoder and one method."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from hashlib import file_digest
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Self

import orjson
from pydantic import AfterValidator, ConfigDict, Field

from fhirqa.errors import DataError, UsageError
from fhirqa.files.schemas import conforming
from fhirqa.files.writing import write_text
from fhirqa.normalizer.vocabulary.compiled import Domain
from fhirqa.package_data import read_toml
from fhirqa.records.fhir.files import read_json

FORMAT_VERSION = 1
SHIPPED = "overlap/data/thresholds"

_ALIASES: dict[str, str] = read_toml("overlap/data/encoders.toml")
_Share = Annotated[float, Field(ge=0, le=1)]
_DomainName = Annotated[str, AfterValidator(lambda name: Domain(name).value)]


def encoder_id(name: str) -> str:
    """A model's name. A folder goes by its weights, wherever it lies."""
    if not Path(name).is_dir():
        return _ALIASES.get(name, name)
    weights = sorted(
        one for pattern in ("onnx/model_quantized.onnx", "*.safetensors", "*.bin") for one in Path(name).glob(pattern)
    )
    if not weights:
        raise DataError(f"{name}: holds no encoder's weights")
    with weights[0].open("rb") as stream:
        digest = f"sha256:{file_digest(stream, 'sha256').hexdigest()[:16]}"
    return _ALIASES.get(digest, digest)


@dataclass(frozen=True)
class Thresholds:
    """`impurity` holds, for each sample of labelled pairs, thresholds with their weighted Gini impurity."""

    __pydantic_config__ = ConfigDict(extra="forbid")  # a misspelt "by_domain" must not be passed over

    encoder: str
    method: str
    threshold: _Share
    by_domain: Mapping[_DomainName, _Share] = field(default_factory=dict)
    origin: str = ""
    impurity: Mapping[str, list[tuple[float, float]]] = field(default_factory=dict)

    def of(self, domain: str) -> float:
        return self.by_domain.get(domain, self.threshold)

    def write(self, path: Path) -> None:
        write_text(path, orjson.dumps({"format_version": FORMAT_VERSION, **asdict(self)}).decode() + "\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        own = next((document for _, document in read_json(path)), None)
        if not isinstance(own, dict) or "format_version" not in own:
            raise DataError(f"{path}: not a file written by `qa overlap calibrate`")
        if own.pop("format_version") != FORMAT_VERSION:
            raise DataError(f"{path}: this release reads thresholds of format {FORMAT_VERSION}; calibrate again")
        return conforming(cls, own, f"{path}: the thresholds are damaged")


def _checked(threshold: float) -> float:
    if not 0 <= threshold <= 1:
        raise UsageError(f"a threshold lies between 0 and 1, and {threshold} does not")
    return threshold


def choose_thresholds(
    encoder: str, method: str, threshold: float | None, by_domain: Mapping[str, float], file: Path | None
) -> Thresholds:
    """Those given come first, then the file's, then the package's own for this encoder."""
    own_id = encoder_id(encoder)
    if unknown := by_domain.keys() - set(Domain):
        raise UsageError(f"{min(unknown)!r} is not a domain; they are {', '.join(Domain)}")
    if file and threshold is not None:
        raise UsageError("give --threshold or --thresholds, not both")
    if threshold is not None:
        base = Thresholds(own_id, method, _checked(threshold), origin="given")
    elif file:
        base = Thresholds.read(file)
        if (base.encoder, base.method) != (own_id, method):
            raise UsageError(
                f"{file} is calibrated for {base.encoder} with --method {base.method}, and says nothing of "
                f"{own_id} with --method {method}"
            )
    else:
        base = _shipped(own_id, method)
    return replace(base, by_domain={**base.by_domain, **{name: _checked(one) for name, one in by_domain.items()}})


def _shipped(encoder: str, method: str) -> Thresholds:
    for file in files("fhirqa").joinpath(SHIPPED).iterdir():
        own = Thresholds.read(Path(str(file)))
        if (own.encoder, own.method) == (encoder, method):
            return own
    raise UsageError(
        f"no threshold is known for {encoder} with --method {method}, and another's does not carry over; "
        "run `qa overlap sample` and `qa overlap calibrate` with this encoder, or give --threshold"
    )
