"""Against sekmet-fhir, a server that was written elsewhere."""

import json

import pytest
from joserfc.jwk import ECKey, RSAKey

from benchmarks import cases
from benchmarks.servers import put, sekmet
from fhirqa import Credentials, DataError, Engine, load_store, open_data

CHART = cases.FOLDER / "chart.json"
KEYS = {"rsa": RSAKey.generate_key(2048, {"kid": "rsa"}), "ec": ECKey.generate_key("P-384", {"kid": "ec"})}
TOKEN = Credentials(token="let-me-in")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    clients = [{"client_id": name, "jwks": {"keys": [key.as_dict(private=False)]}} for name, key in KEYS.items()]
    auth = {"types": ["bearer", "smart"], "tokens": [TOKEN.token], "smart_clients": clients}
    with sekmet(tmp_path_factory.mktemp("sekmet"), server_auth=auth) as running:
        put(running, [entry["resource"] for entry in json.loads(CHART.read_bytes())["entry"]], TOKEN.token)
        yield running


def test_files_server_and_store_agree(url, tmp_path):
    load_store(url, out=tmp_path / "store", credentials=TOKEN)
    sources, engine = [open_data(one, credentials=TOKEN) for one in (CHART, url, tmp_path / "store")], Engine()
    for case in cases.read_cases(cases.FOLDER):
        answers = [engine.ask(case["question"], data.chart(case["patient"]), case["now"]) for data in sources]
        assert len({(one.status, one.value, one.evidence, one.logical_form) for one in answers}) == 1, case["question"]


@pytest.mark.parametrize(("family", "written"), [("rsa", "pem"), ("ec", "pem"), ("ec", "jwk")])
def test_smart_backend_services(url, tmp_path, family, written):
    key, file = KEYS[family], tmp_path / "key"
    file.write_bytes(key.as_pem(private=True) if written == "pem" else json.dumps(key.as_dict(private=True)).encode())
    credentials = Credentials(client_id=family, key_file=str(file), key_id=family if written == "pem" else "")
    assert len(open_data(url, credentials=credentials).chart("a").events) == len(open_data(CHART).chart("a").events)


def test_wrong_credentials(url, tmp_path):
    (file := tmp_path / "key").write_bytes(RSAKey.generate_key(2048).as_pem(private=True))
    for credentials, message in [
        (Credentials(), "not signed in"),
        (Credentials(client_id="rsa", key_file=str(file)), "invalid_client"),
    ]:
        with pytest.raises(DataError, match=message):
            open_data(url, credentials=credentials).chart("a")
