"""Reads the vocabularies that users bring: UMLS RRF, OMOP Athena, OBO, LOINC and plain tables."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from fhirqa.errors import DataError, UsageError
from fhirqa.files.reading import decode, read_bytes, read_lines
from fhirqa.files.tables import read_table
from fhirqa.normalizer.text.wordforms import RULES
from fhirqa.normalizer.vocabulary.codes import code_key
from fhirqa.normalizer.vocabulary.compiled import Domain, Sense
from fhirqa.package_data import phrases
from fhirqa.records.model.concept import code_of, plain_name


def _domains(table: str) -> dict[str, Domain]:
    return {name: Domain(domain) for domain, listing in RULES[table].items() for name in (domain, *phrases(listing))}


_DOMAINS, _SYSTEMS, _SEMANTIC_TYPES = map(_domains, ("domains", "systems", "semantic_types"))
_COLUMNS = {
    "loinc": ["LOINC_NUM"],
    "code": ["code"],
    "term": ["term", "LONG_COMMON_NAME", "LONGNAME", "name", "display", "synonym"],
    "system": ["system"],
    "domain": ["domain"],
    "short": ["SHORTNAME"],
    "shown": ["DisplayName"],
    "status": ["STATUS"],
}
_OBO_SYNONYM = re.compile(r'"((?:[^"\\]|\\.)*)"\s+EXACT')
_MRCONSO_FIELDS = 18


def source_files(path: Path) -> list[Path]:
    """The files that a vocabulary is read from: the main one, then its companion."""
    from fhirqa.records.omop.tables import table_files

    if not path.exists():
        raise DataError(f"{path}: no such vocabulary file or folder")
    folder = path if path.is_dir() else path.parent
    beside = {file.name.upper(): file for file in folder.iterdir()}
    if path.suffix.upper() == ".RRF" or (path.is_dir() and "MRCONSO.RRF" in beside):
        if "MRSTY.RRF" not in beside:
            raise DataError(f"{folder}: MRSTY.RRF, which gives the domains, must lie beside MRCONSO.RRF")
        return [beside["MRCONSO.RRF"] if path.is_dir() else path, beside["MRSTY.RRF"]]
    if path.is_dir() or _is_athena(path):
        if not (concepts := table_files(folder, "concept")):
            raise DataError(f"{path}: a vocabulary folder holds MRCONSO.RRF (UMLS) or CONCEPT.csv (Athena)")
        return concepts + table_files(folder, "concept_synonym")
    return [path]


def _is_athena(path: Path) -> bool:
    return path.name.lower().partition(".")[0] == "concept"


def read_vocabulary(path: Path, language: str | None, skipped: Counter[str]) -> Iterator[Sense]:
    """`language` chooses among the languages of UMLS. `skipped` gains what is left out."""
    main, *others = source_files(path)
    if main.suffix.upper() == ".RRF":
        senses = _read_umls(main, others[0], language, skipped)
    elif path.is_dir() or _is_athena(path):
        senses = _read_athena(path if path.is_dir() else path.parent, skipped)
    elif ".obo" in map(str.lower, path.suffixes):
        senses = _read_obo(path, skipped)
    else:
        senses = _read_table(path, skipped)
    if (first := next(senses, None)) is None:
        raise DataError(
            f"{path}: holds no concept" + "".join(f"; {n:,} × {reason}" for reason, n in (+skipped).items())
        )
    yield first
    yield from senses


def domain_of_system(system: str) -> Domain:
    return _SYSTEMS.get(re.sub(r"[\W_]", "", code_key(f"{system}|")), Domain.OBSERVATION)


def _read_table(path: Path, skipped: Counter[str]) -> Iterator[Sense]:
    table = read_table(path, _COLUMNS, optional=_COLUMNS.keys() - {"term"})
    is_loinc = "loinc" in table.positions
    if not is_loinc and not {"system", "code"} <= table.positions.keys():
        raise DataError(f"{path}: a vocabulary needs the columns system, code and term, or LOINC's own")
    names: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    domains: dict[tuple[str, str], Domain] = {}
    for row in table.rows:
        key = ("loinc", row["loinc"]) if is_loinc else (row["system"], table.code(row, "code"))
        if not all(key):
            raise table.error(row, "a term needs its system and its code")
        if is_loinc and row["status"].upper() == "DEPRECATED":
            skipped["deprecated concept"] += 1
        elif not row["term"]:
            skipped["row without a term"] += 1
        else:
            names[key] |= dict.fromkeys(filter(None, (row["term"], row["short"], row["shown"])))
        if row["domain"]:
            if row["domain"].lower() not in _DOMAINS:
                raise table.error(row, f"the domain {row['domain']!r} is none of {', '.join(Domain)}")
            domains[key] = _DOMAINS[row["domain"].lower()]
    for (system, code), own in names.items():
        domain = domains.get((system, code)) or domain_of_system(code_of(system, "").rstrip("|"))
        yield Sense(system, code, domain, tuple(own), lab_aliases(next(iter(own))) if is_loinc else ())


def lab_aliases(name: str) -> tuple[str, ...]:
    """Notes say "creatinine" for "Creatinine [Mass/volume] in Serum or Plasma", but name any other specimen."""
    bare = re.sub(r"\s*\[[^\]]*\]| by .*", "", name)
    return bare, re.sub(r"(?i) (in|of) (serum|plasma|blood|platelet poor plasma|or|,| )+$", "", bare)


def _fields(path: Path, count: int) -> Iterator[list[str]]:
    for number, line in enumerate(read_lines(path), 1):
        if len(fields := line.split("|")) >= count:
            yield fields
        elif line.strip():
            raise DataError(f"{path}, line {number}: {len(fields)} fields, where this RRF file has {count}")


def _read_umls(names: Path, types: Path, language: str | None, skipped: Counter[str]) -> Iterator[Sense]:
    if language and language not in RULES["umls_languages"]:
        raise UsageError(f"for UMLS the language is one of {', '.join(RULES['umls_languages'])}, not {language!r}")
    wanted = RULES["umls_languages"].get(language)
    domains = {cui: _SEMANTIC_TYPES[tui] for cui, tui, *_ in _fields(types, 4) if tui in _SEMANTIC_TYPES}
    for cui, group in groupby(_fields(names, _MRCONSO_FIELDS), key=lambda row: row[0]):
        rows = [row for row in group if row[16] in ("N", "") and wanted in (None, row[1])]
        if cui not in domains:
            skipped["concept whose semantic type is no clinical event"] += 1
        elif not rows:
            skipped["concept with only suppressed names, or none in the language"] += 1
        else:
            rows.sort(key=lambda row: (row[1] != "ENG", row[2] != "P", row[4] != "PF", row[6] != "Y"))
            yield Sense("umls", cui, domains[cui], tuple(dict.fromkeys(plain_name(row[14]) for row in rows)))


def _read_athena(folder: Path, skipped: Counter[str]) -> Iterator[Sense]:
    from fhirqa.records.omop.tables import read_concepts

    for system, code, domain, is_valid, names in read_concepts(folder):
        if not is_valid:
            skipped["deprecated concept"] += 1
        elif domain.lower() not in _DOMAINS:
            skipped["concept whose domain is no clinical event"] += 1
        else:
            aliases = lab_aliases(names[0]) if system == "loinc" else ()
            yield Sense(system, code, _DOMAINS[domain.lower()], tuple(dict.fromkeys(map(plain_name, names))), aliases)


def _read_obo(path: Path, skipped: Counter[str]) -> Iterator[Sense]:
    """Only exact synonyms are names: the others are wider, narrower or merely related."""
    text = "\n".join(decode(read_bytes(path), path).splitlines())
    for stanza in re.split(r"(?m)^(?=\[\w+\]\s*$)", text):
        if not stanza.startswith("[Term]"):
            continue
        tags: dict[str, list[str]] = defaultdict(list)
        for line in stanza.splitlines():
            tag, _, value = line.partition(":")
            tags[tag.strip()].append(value.partition(" ! ")[0].strip())
        if "true" in tags["is_obsolete"]:
            skipped["deprecated concept"] += 1
        elif not (any(tags["id"]) and any(tags["name"])):
            skipped["term without an id or a name"] += 1
        else:
            synonyms = (match[1] for value in tags["synonym"] if (match := _OBO_SYNONYM.match(value)))
            names = tuple(dict.fromkeys(re.sub(r"\\(.)", r"\1", name) for name in (tags["name"][0], *synonyms)))
            system = tags["id"][0].partition(":")[0].lower()
            yield Sense(system, tags["id"][0], domain_of_system(system), names)
