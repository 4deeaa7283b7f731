from dataclasses import replace

import pytest

from fhirqa.errors import DataError, UsageError
from fhirqa.mapper.loinc.restrictions import read_cpt_links
from fhirqa.mapper.mapper import Method
from fhirqa.mapper.methods.intelligent import UnknownWord, read_translations
from fhirqa.mapper.terms import Term


def codes(mapper, term, method=Method.WORDS):
    return [one.code for one in mapper.suggest([term], method)[0].candidates]


def test_most_words_win_and_synonyms_count(mapper):
    found = mapper.suggest([Term("CT thorax w/o zzq")], Method.WORDS)[0].best
    assert (found.code, found.score) == ("29252-4", 0.75)
    assert codes(mapper, Term("phenytoin"))[:2] == ["3968-5", "3969-3"]
    assert codes(mapper, Term("phenytion")) == []


def test_unknown_words_and_their_translations(mapper, file):
    terms = [Term("CT schdl wo rm"), Term("MR SCHDL 2")]
    assert mapper.unknown_words(terms) == [UnknownWord("schdl", 2, terms[0].name), UnknownWord("rm", 1, terms[0].name)]
    site = replace(mapper, translations=read_translations(file("t.csv", "word,translation\nSCHDL,head\nrm,-\nxx,\n")))
    assert site.unknown_words(terms) == []
    assert codes(site, terms[0])[0] == codes(site, terms[0], Method.DEFAULT)[0] == "30799-1"
    with pytest.raises(DataError, match="line 3: 'A' is already translated as 'b'"):
        read_translations(file("t.csv", "word,translation\na,b\nA,c\n"))


@pytest.mark.parametrize("method", [Method.WORDS, Method.DEFAULT])
def test_restrictions(mapper, file, method):
    assert codes(replace(mapper, classes=["drug/tox"]), Term("sodium phenytoin"), method) == ["3968-5", "3969-3"]
    links = read_cpt_links(file("cpt.csv", "LOINC,CPT\n24727-0,70460\n24726-2,70470\n29252-4,71250\n"))
    linked = replace(mapper, cpt_links=links)
    assert codes(linked, Term("CT head", cpt="70470-26"), method) == ["24726-2"]
    assert set(codes(replace(linked, cpt_digits=3), Term("CT head", cpt="70470"), method)) == {"24726-2", "24727-0"}
    unlinked = Term("CT head", cpt="99999")
    assert codes(linked, unlinked, method)[0] == "24725-4"
    assert linked.unused([unlinked]) == {"term's CPT code that is linked to no LOINC code": 1}
    with pytest.raises(UsageError, match="'XRAY'"):
        codes(replace(mapper, classes=["XRAY"]), unlinked, method)
