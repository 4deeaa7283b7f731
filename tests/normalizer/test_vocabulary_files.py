from collections import Counter

import pytest

from fhirqa.errors import DataError
from fhirqa.normalizer.vocabulary.files import read_vocabulary

OBO = "format-version: 1.2\n\n[Term]\nid: X:1\nname: Ménière\n\n[Term]\nid: X:2\nname: gout\n"


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_obo_with_any_line_end(tmp_path, end):
    (path := tmp_path / "a.obo").write_text(OBO, encoding="utf-8-sig", newline=end)
    assert [one.name for one in read_vocabulary(path, None, Counter())] == ["Ménière", "gout"]


def test_rounded_codes_do_not_become_one_concept(tmp_path):
    (path := tmp_path / "a.csv").write_text("system,code,term\nsnomed,1.56E+16,gout\nsnomed,1.56E+16,rash\n")
    with pytest.raises(DataError, match=r"line 2: the code .* has lost digits"):
        list(read_vocabulary(path, None, Counter()))
