import json


def test_on_the_terminal(qa):
    page = qa("summary").stdout
    assert "Current problems\n  Type 2 diabetes mellitus" in page and "6.7% HIGH" in page
    assert "Condition/demo-1-diabetes" not in page and "Condition/demo-1-diabetes" in qa("summary", "--all").stdout


def test_as_json_and_html(qa, tmp_path):
    result = qa("summary", "--json", "--html", tmp_path / "one.html")
    lines = [line for part in json.loads(result.stdout)["parts"] for line in part["lines"]]
    page = (tmp_path / "one.html").read_text(encoding="utf-8")
    assert len(lines) > 30 and all(line["evidence"][0] in page for line in lines)
    assert qa("summary", "--html", tmp_path / "chart.json").exit_code == 2


def test_asking_for_it_gives_it(qa):
    assert qa("ask", "Summarize this patient").stdout == qa("summary").stdout
    answer = json.loads(qa("ask", "Summarize this patient", "--json").stdout)
    assert (answer["status"], answer["patient"]) == ("answered", "demo-1") and "Penicillin" in answer["text"]
    assert answer["summary"] == json.loads(qa("summary", "--json").stdout)
    assert "summary" not in json.loads(qa("ask", "Summarize her chart for 2019", "--json").stdout)
