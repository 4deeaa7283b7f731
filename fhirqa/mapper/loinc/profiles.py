"""A LOINC code as words and axes. They come from its long name, which every table has."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from fhirqa.mapper.loinc.lexicon import IMAGING, LABORATORY, OTHER, UNSAID, Words, lexicon
from fhirqa.mapper.loinc.table import Entry
from fhirqa.normalizer.text.words import stem

_IMAGING_NAME = re.compile(r"(Portable )?(XR|CTA?|MRA?|US|RFA?|NM|MG|DBT|DXA|SPECT|PET)\b[ .+]|Guidance for ")
_LABORATORY_NAME = re.compile(
    r"(?P<subject>.+?)(?: \[(?P<property>[^\]]*)\](?P<more>.*?))?"
    r"(?: (?:in|of|-|for(?= (?:Serum|Urine|Blood|Body|Cereb))) (?P<specimen>(?:(?! in | - |\[).)+?))?"
    r"(?: (?:by|for(?= (?:Screen|Confirm))) (?P<method>[^\[]+?))?"
    r"(?: ?--(?P<challenge>.*))?"
)
_ASIDE = re.compile(r"\(([^)]*)\)")
# How much a word counts when the term does not have it, by where it stands.
_ASIDE_SHARE, _DENOMINATOR_SHARE, _DETAIL_SHARE, _CHALLENGE_SHARE = 0.05, 0.1, 0.3, 0.7


@dataclass
class Profile:
    subject: str  # what is measured or pictured, for the encoder
    words: dict[str, float] = field(default_factory=dict)  # as spelled, with their shares
    values: dict[str, str] = field(default_factory=dict)

    def add(self, words: Words, share: float) -> None:
        for word in words:
            if share >= self.words.get(word, 0):
                self.words[word] = share


def field_of(entry: Entry) -> str:
    is_imaging = "RAD" in entry.loinc.loinc_class.split(".") or _IMAGING_NAME.match(entry.loinc.name)
    return IMAGING if is_imaging else LABORATORY


def profile(entry: Entry, field: str) -> Profile:
    return _imaging(entry) if field == IMAGING else _laboratory(entry)


def _imaging(entry: Entry) -> Profile:
    rules, found = lexicon(IMAGING), Profile(entry.loinc.name)
    # Only contrast is "W" or "WO" on the contrast axis: "W 18F-FDG IV" and "W flexion" are words.
    name = re.sub(r"\bW (?!(?:\w+ ){0,2}contrast|and WO)|\bIV\b", "", entry.loinc.name)
    tokens = tuple(rules.tokens(re.sub("(?i)single view", "1 view", name)))
    said: dict[str, list[str]] = {axis: [] for axis in rules.axes}
    words = tuple(map(stem, tokens))
    for start, end, meaning in rules.axis_phrases.scan(words):
        if meaning and tokens[start] not in ("port", "dx", "l", "r"):
            said[meaning.values[0][0]].append(meaning.values[0][1])
        else:
            found.add(tokens[start:end], 1)
    for name, axis in rules.axes.items():
        found.values[name] = axis.first(said[name]) if said[name] or not axis.counts else rules.counted(axis, words)
    if not said["views"] and "Views" in name and found.values["views"] == "1to1":  # "Views AP" may be several
        found.values["views"] = UNSAID
    # What these names add is on an axis already, and would cost a term nothing.
    if len(said["modality"]) > 1:
        found.add(("combined",), 1)
    if "WO contrast IV" in entry.loinc.name:
        found.add(("intravenous",), 0.5)
    return found


def _laboratory(entry: Entry) -> Profile:
    name = _LABORATORY_NAME.fullmatch(" ".join(entry.loinc.name.split()))
    assert name  # any text is at least a subject
    subject, specimen, method = name["subject"], name["specimen"] or "", name["method"] or ""
    values = {
        "specimen": _value("specimen", specimen),
        "timing": _value("timing", specimen, UNSAID),
        "property": _value("property", name["property"] or ""),
        "method": _value("method", method),
        "target": _value("target", subject, UNSAID),
    }
    if not specimen and " in " in method:  # "by Electrophoresis in Urine"
        values["specimen"], values["timing"] = _value("specimen", method, UNSAID), _value("timing", method, UNSAID)
    is_named = values["specimen"] == OTHER and not name["property"] and not subject.endswith(" identified")
    if is_named:  # "Cholesterol in LDL", "Date of birth"
        subject, specimen, values["specimen"] = f"{subject} {specimen}", "", UNSAID
    found = Profile(subject, values=values)
    numerator, denominator = _ASIDE.sub(" ", subject), ""
    if "/" in subject and values["property"] in (UNSAID, "fraction"):
        numerator, _, denominator = numerator.partition("/")
        values["property"] = "fraction"
    if values["property"] == UNSAID:
        values["property"] = _value("property", entry.parts["property"], UNSAID)
    found.add(_tokens(numerator), 1)
    found.add(_tokens(denominator), _DENOMINATOR_SHARE)
    found.add(_tokens(" ".join(_ASIDE.findall(subject))), _ASIDE_SHARE)
    found.add(_tokens(name["challenge"] or ""), _CHALLENGE_SHARE)
    found.add(_tokens(name["more"] or ""), _DETAIL_SHARE)
    for text in (specimen, method):
        found.add(_tokens(text), 0)
        found.add(_details(text), _DETAIL_SHARE)
    found.add(_tokens(name["property"] or ""), 0)
    return found


@lru_cache(maxsize=1 << 14)
def sides_of_ratio(subject: str) -> tuple[frozenset[str], frozenset[str]]:
    """The words of the numerator and of the denominator."""
    above, _, below = subject.partition("/")
    return (frozenset(map(stem, _tokens(above))), frozenset(map(stem, _tokens(below)))) if below else (frozenset(),) * 2


@lru_cache(maxsize=1 << 17)
def _tokens(text: str) -> Words:
    return tuple(lexicon(LABORATORY).tokens(text))


@lru_cache(maxsize=1 << 17)
def _value(axis: str, text: str, otherwise: str = OTHER) -> str:
    rules = lexicon(LABORATORY).axes[axis]
    words = tuple(map(stem, _tokens(text)))
    found = [(start, end, value) for start, end, value in rules.in_loinc.scan(words) if value]
    if axis == "property" and found and found[0][:2] != (0, len(words)):
        found = []  # "Volume Rate/Area" is no volume
    return rules.first(value for _, _, value in found) if found else otherwise if text else UNSAID


@lru_cache(maxsize=1 << 14)
def _details(text: str) -> Words:
    """The words of a specimen or method that no axis accounts for: "from donor", ">300 ng/mL"."""
    tokens = _tokens(text)
    left = set(range(len(tokens)))
    for axis in (axis for name, axis in lexicon(LABORATORY).axes.items() if name != "target"):
        for start, end, value in axis.in_loinc.scan(tuple(map(stem, tokens))):
            left -= set(range(start, end) if value else ())
    return tuple(tokens[at] for at in sorted(left) if tokens[at] != "method")
