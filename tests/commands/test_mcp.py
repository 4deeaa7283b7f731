import os
import sys
from pathlib import Path

import anyio
import orjson
import pytest
from mcp import Client, StdioServerParameters

from fhirqa import Dataset, Engine, open_data
from fhirqa.agents.bounds import LARGEST_REPLY, bounded
from fhirqa.agents.server import Server
from fhirqa.agents.tools import Tools
from fhirqa.records.demo import DEMO_NOW
from tests.records.builders import PATIENT, observation

HIGHEST = "What was her highest A1c in the past 2 years?"


def caller(data, now=None):
    server = Server(Tools(Engine(), lambda: data, now))

    async def call(tool, arguments):
        async with Client(server) as client:
            return await client.call_tool(tool, arguments)

    def reply(tool, **arguments):
        result = anyio.run(call, tool, arguments)
        assert len(result.content[0].text.encode()) <= LARGEST_REPLY
        return result.content[0].text if result.is_error else result.structured_content

    return reply


@pytest.fixture(scope="module")
def call():
    return caller(open_data(), DEMO_NOW)


def test_over_standard_input_and_output():
    async def session():
        root = Path(__file__).parents[2]
        command = StdioServerParameters(
            command=sys.executable, args=["-m", "fhirqa", "mcp"], cwd=root, env=dict(os.environ)
        )
        async with Client(command) as client:
            answer = await client.call_tool("ask", {"question": HIGHEST, "patient": "demo-1"})
            return (await client.list_tools()).tools, answer

    tools, answer = anyio.run(session)
    assert [one.name for one in tools] == ["ask", "run", "summary", "patients", "resource"]
    assert all(one.annotations.read_only_hint and one.description for one in tools)
    assert all(own["description"] for one in tools for own in one.input_schema["properties"].values())
    assert orjson.loads(answer.content[0].text) == answer.structured_content
    assert answer.structured_content["value"] == 7.7


def test_an_answer_leads_to_its_form_and_its_resource(call):
    answer = call("ask", question=HIGHEST, patient="DEMO-0001")
    assert call("run", form=answer["logical_form"], patient="demo-1")["evidence"] == answer["evidence"]
    found = call("resource", reference=answer["evidence"][0], patient="demo-1")
    assert found["resource"]["valueQuantity"]["value"] == 7.7
    assert "not among the resources" in call("resource", reference=answer["evidence"][0], patient="demo-2")
    assert call("ask", question="Last A1c?", patient="demo-1", now="2023-10-01")["value"] == 7.7


def test_with_no_patient_the_population_is_asked(call):
    answer = call("ask", question="Which patients have diabetes?")
    assert [one["value"] for one in answer["value"]] == ["demo-1"] and answer["patient"] is None
    assert call("run", form=answer["logical_form"])["value"] == answer["value"]
    two = caller(Dataset.from_resources([PATIENT, PATIENT | {"id": "q"}]))
    assert "several patients" in two("ask", question=HIGHEST)


def test_summary_and_patients(call):
    parts = call("summary", patient="demo-1")["parts"]
    assert [line["text"] for line in parts["allergies"]["lines"]] == ["Urticaria"]
    (flu, *_) = call("summary", patient="demo-1", part="vaccines")["lines"]
    assert len(flu["evidence"]) == 8
    assert "its parts are who, span" in call("summary", patient="demo-1", part="nonsense")
    everyone = call("patients", offset=3)
    assert (everyone["total"], [one["id"] for one in everyone["patients"]]) == (4, ["demo-4"])
    assert [one["id"] for one in call("patients", search="DEMO-0002")["patients"]] == ["demo-2"]


@pytest.mark.parametrize(
    ("tool", "arguments", "says"),
    [
        ("ask", {"question": HIGHEST, "patient_id": "demo-1"}, "no argument 'patient_id'"),
        ("ask", {"question": HIGHEST, "patient": 7007}, "no patient '7007'"),
        ("ask", {"question": HIGHEST, "patient": "demo-1", "now": "soon"}, "cannot read the time"),
        ("run", {"form": "lastest(lambda x.is_high(x))", "patient": "demo-1"}, "did you mean latest"),
        ("patients", {"offset": -1}, "offset"),
    ],
)
def test_a_wrong_call_is_an_error_that_names_the_cause(call, tool, arguments, says):
    error = call(tool, **arguments)
    assert isinstance(error, str) and says in error


def test_a_long_list_is_cut_and_can_be_read_on():
    results = [observation(f"r{n}", n, effectiveDateTime=f"{1900 + n}-01-01") for n in range(120)]
    call = caller(Dataset.from_resources([PATIENT, *results]))
    form = "trend(lambda x.has_concept(x, 'glucose'))"
    pages = [call("run", form=form, offset=offset) for offset in (0, 50, 100)]
    assert pages[0]["omitted"] == {"value": 70, "evidence": 70} and "omitted" not in pages[2]
    assert [item["value"] for page in pages for item in page["value"]] == list(range(120))


@pytest.mark.parametrize(
    "resource",
    [{"data": "é" * 10**6}, {"entry": [{"note": ["x" * 999] * 99}] * 99}, {str(n): "x" * 99 for n in range(9999)}],
)
def test_no_reply_is_larger_than_the_bound(resource):
    reply = bounded({"resource": resource})
    assert len(orjson.dumps(reply)) <= LARGEST_REPLY and reply["omitted"]


def test_without_the_extra(qa, monkeypatch):
    monkeypatch.setattr("fhirqa.commands.mcp.find_spec", lambda name: None)
    result = qa("mcp")
    assert result.exit_code == 1 and "fhirqa[mcp]" in result.stderr
