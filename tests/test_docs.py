import doctest
import re
from pathlib import Path

from fhirqa.qa.execution.operators import OPERATORS

ROOT = Path(__file__).parents[1]


def test_python_examples(monkeypatch):
    monkeypatch.chdir(ROOT)
    failed, tried = doctest.testfile(str(ROOT / "docs" / "python.md"), module_relative=False, encoding="utf-8")
    assert tried and not failed


def test_every_operator_is_described():
    described = set(re.findall(r"`(\w+)", (ROOT / "docs" / "forms.md").read_text(encoding="utf-8")))
    assert OPERATORS.keys() - described == set()


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page, target)


def test_anchors_name_headings():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target, anchor in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text(encoding="utf-8")):
            text = (page.parent / (target or page.name)).read_text(encoding="utf-8").lower()
            headings = re.findall(r"(?m)^#+ (.+)", text)
            assert anchor in {re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings}, (page, anchor)
