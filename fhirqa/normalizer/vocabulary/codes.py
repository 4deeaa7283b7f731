"""Codes in one spelling, whatever a source calls their system."""

import re
from functools import lru_cache

ICD = ("icd9", "icd10", "icd9proc", "icd10pcs")
CATEGORY = 3  # characters of an ICD code
_ICD_SYSTEM = re.compile(r"icd-?(9|10)")
_OF_PROCEDURES = re.compile(r"proc|pcs|cms\.gov/medicare/coding")


def dotted(code: str, at: int = CATEGORY) -> str:
    return f"{code[:at]}.{code[at:]}".rstrip(".")


@lru_cache(maxsize=1 << 14)
def code_key(code: str) -> str:
    """`system|code` as it is compared: ICD's codes come with and without their dot, and in either case."""
    system, _, own = code.rpartition("|")
    if not (icd := _ICD_SYSTEM.search(system := system.lower())):
        return f"{system}|{own}"
    volume = {"9": "proc", "10": "pcs"}[icd[1]] if _OF_PROCEDURES.search(system) else ""
    return f"icd{icd[1]}{volume}|{own.replace('.', '').upper()}"
