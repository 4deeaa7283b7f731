import json
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from fhirqa.errors import DataError
from fhirqa.overlap.matching.thresholds import Thresholds
from fhirqa.overlap.study.calibration import calibrate, impurity_curve
from fhirqa.overlap.study.pairs import Pair, distinct, read_pairs, write_pairs
from tests.overlap.builders import document, fact, run, verdicts

NUMBERS = count()
RELEASED = Path(__file__).with_name("release_0_1_0")  # its `sample` and `calibrate` wrote them; model-labelled


def pairs(no, yes, domain="drug"):
    labelled = [(False, one) for one in no] + [(True, one) for one in yes]
    return [Pair("=a", f"b{next(NUMBERS)}", *one, domain, "text", "visit", "e", "paper") for one in labelled]


def test_the_impurity_is_weighted():
    curve = dict(impurity_curve(pairs([0.4, 0.5, 0.8], [0.7, 0.9])))
    assert curve[0.35] == pytest.approx(2 * 0.4 * 0.6)
    assert curve[0.6] == pytest.approx(3 / 5 * 2 * (1 / 3) * (2 / 3), abs=1e-6)


def test_the_least_impure_threshold_and_one_for_each_domain_with_enough(tmp_path):
    labelled = (
        pairs([0.5] * 10, [0.6] * 10) + pairs([0.7] * 30, [0.8] * 30, "condition") + pairs([0.4], [0.9], "device")
    )
    chosen = calibrate(labelled, by_domain=True)
    assert (chosen.threshold, chosen.by_domain) == (0.8, {"condition": 0.8, "drug": 0.6})
    chosen.write(tmp_path / "t.json")
    assert Thresholds.read(tmp_path / "t.json") == chosen


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"threshold": 7}, "threshold should be less than or equal to 1"),
        ({"by_domain": {"drugs": 0.5}}, "'drugs' is not a valid Domain"),
        ({"by_domains": {}}, "the key 'by_domains' is not known"),
    ],
)
def test_the_fault_in_a_thresholds_file_is_named(tmp_path, change, cause):
    saved = {"format_version": 1, "encoder": "e", "method": "paper", "threshold": 0.5}
    (path := tmp_path / "t.json").write_text(json.dumps(saved | change))
    with pytest.raises(DataError, match=cause):
        Thresholds.read(path)


@pytest.mark.parametrize(
    ("labelled", "cause"),
    [
        (pairs([], [0.9]), "needs both"),
        (pairs([0.9], [0.4]), "reversed"),
        ([*pairs([0.4], []), replace(*pairs([], [0.9]), encoder="other")], "different encoders"),
    ],
)
def test_labels_that_give_no_threshold(labelled, cause):
    with pytest.raises(DataError, match=cause):
        calibrate(labelled)


def test_the_file_keeps_pairs_and_names_a_bad_label(tmp_path):
    written = [*pairs([0.4], [0.9]), replace(*pairs([0.5], []), similar=None)]
    write_pairs(path := tmp_path / "pairs.csv", written)
    assert read_pairs(path) == written
    path.write_text(path.read_text().replace("yes", "maybe"))
    with pytest.raises(DataError, match="line 3: `similar` is 'maybe'"):
        read_pairs(path)


def test_a_file_that_repeats_its_pairs_opens_whole_and_each_counts_once(tmp_path):
    low, disputed, high = pairs([0.4, 0.6], [0.9])
    turned = replace(high, concept=high.best_match.upper(), best_match=high.concept, side="coded", similar=None)
    rows = [low, replace(low, by="record"), turned, high, disputed, replace(disputed, similar=True)]
    write_pairs(tmp_path / "pairs.csv", rows)
    assert read_pairs(tmp_path / "pairs.csv") == rows
    assert [one.similar for one in distinct(rows)] == [False, True, None]
    assert calibrate(rows).origin == "calibrated on 2 labelled pairs"


def test_the_pairs_of_release_0_1_0_open_whole(tmp_path):
    rows = read_pairs(RELEASED / "pairs.csv")
    write_pairs(tmp_path / "pairs.csv", rows)
    assert (tmp_path / "pairs.csv").read_text("utf-8") == (RELEASED / "pairs.csv").read_text("utf-8")
    assert (len(rows), sum(one.similar for one in rows), len(distinct(rows))) == (30, 20, 9)
    assert calibrate(rows).threshold == 0.6


def test_the_thresholds_of_release_0_1_0_open_whole_and_decide_a_run(tmp_path):
    Thresholds.read(file := RELEASED / "thresholds.json").write(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(file.read_text())
    resources = [{"resourceType": "Patient", "id": "p"}, document("She has asthma."), fact("Asthma"), fact("Gout")]
    result, rows = run(tmp_path, resources, method="paper", thresholds=file)
    assert (result.thresholds.threshold, result.thresholds.origin) == (0.6, "calibrated on 30 labelled pairs")
    assert verdicts(rows, "coded") == {"Asthma": True, "Gout": False}
