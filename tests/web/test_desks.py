from dataclasses import replace

import pytest

from fhirqa.mapper.loinc.index import LoincIndex
from fhirqa.mapper.mapper import Mapper
from fhirqa.mapper.review.sheet import read_review, write_review
from fhirqa.overlap.study.pairs import read_pairs
from tests.web.samples import found


def shown(client, path, **query):
    return dict(
        zip(("at", "key"), found('name="(?:at|key)" value="(.*?)"', client.get(path, params=query)), strict=True)
    )


def test_a_label_can_be_cleared_and_never_lands_on_another_pair(client_of, files):
    client = client_of(pairs=files / "pairs.csv")
    pair = shown(client, "/pairs/desk")
    assert "1 of 3 labelled" in client.post("/pairs/desk", data=pair | {"similar": "no"}).text
    client.post("/pairs/desk", data=pair | {"similar": "none"})
    assert {one.similar for one in read_pairs(files / "pairs.csv")} == {None}
    assert client.post("/pairs/desk", data={"at": 0, "key": "gone", "similar": "no"}).status_code == 409


@pytest.mark.parametrize("name", ["review.csv", "review.xlsx"])
def test_decisions(client_of, files, name):
    sheet = files / name
    if not sheet.exists():
        write_review(sheet, [replace(row, line=None) for row in read_review(files / "review.csv")])
    client = client_of(review=sheet, mapper=Mapper(LoincIndex.open(files / "loinc.csv"), encoder=None))

    def decide(decision, **others):
        response = client.post(
            "/mappings/desk", data=shown(client, "/mappings/desk", at=1) | {"decision": decision} | others
        )
        row = read_review(sheet)[1]
        return response.status_code, row.status, row.loinc, row.comment

    stale = shown(client, "/mappings/desk", at=1)
    assert decide("9999-9") == (400, "suggested", "2345-7", "")
    assert decide("comment", comment="=urine?") == (200, "suggested", "2345-7", "=urine?")
    assert decide("2350-7") == (200, "approved", "2350-7", "")
    assert decide("unmapped", **stale) == (409, "approved", "2350-7", "")
    assert decide("reopen") == (200, "suggested", "2350-7", "")
    assert decide("unmapped") == (200, "unmapped", "", "")
    assert found('data-at="(.*?)"', client.get("/mappings/rows?status=unmapped")) == ["1"]
    assert found('data-at="(.*?)"', client.get("/mappings/rows?search=zq7")) == ["2"]


def test_without_their_files_the_pages_say_how_to_start(client):
    assert "--pairs" in client.get("/pairs").text and "--review" in client.get("/mappings").text
    assert client.get("/pairs/desk").status_code == client.get("/mappings/desk").status_code == 400
