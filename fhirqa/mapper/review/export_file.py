"""Writes an export without costing the approvals in the file that it replaces."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fhirqa.errors import UsageError
from fhirqa.files.writing import write_bytes

_NAMED = 3


@dataclass(frozen=True, slots=True)
class Approval:
    source: str  # the local code's system or vocabulary
    code: str
    target: str
    name: str = field(default="", compare=False)


@dataclass(frozen=True)
class Export:
    kind: str
    content: bytes
    approvals: Sequence[Approval]
    overruled: Sequence[Approval]  # suggestions that a reviewer has decided against
    notes: Counter[str]
    read: Callable[[Path], list[Approval] | None]  # gives None for a file of another kind

    def check(self, path: Path, force: bool = False) -> Counter[str]:
        """Returns what needs attention, should it be written there."""
        earlier = self.read(path) if path.is_file() and path.stat().st_size else []
        if earlier is None:  # a slip of the hand must not cost a review sheet
            raise UsageError(f"{path} exists and is not a {self.kind}; name another file to write")
        gone = _without(earlier, self.approvals)
        lost = _without(gone, self.overruled)
        if lost and not force:
            named = ", ".join(f"{(one.name or one.code)[:40]!r} as {one.target}" for one in lost[:_NAMED])
            raise UsageError(
                f"{path} holds {len(lost):,} approval{'s' * (len(lost) > 1)} that this would drop or change "
                f"({named}{', ...' * (len(lost) > _NAMED)}); export the review sheet that has them, name another file, "
                "or give --force"
            )
        replaced = {"earlier approval that a reviewer has corrected": len(gone) - len(lost)}
        return self.notes + Counter(replaced | {"earlier approval dropped": len(lost)})

    def write(self, path: Path) -> None:
        write_bytes(path, self.content)


def _without(earlier: Iterable[Approval], present: Iterable[Approval]) -> list[Approval]:
    """A code that has since been given its system is the same code."""
    there = {known for one in present for known in (one, replace(one, source=""))}
    return [one for one in dict.fromkeys(earlier) if one not in there]
