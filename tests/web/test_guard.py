import pytest

from fhirqa import Engine, UsageError
from fhirqa.web.access import Access
from fhirqa.web.app import MAX_BODY

TOKEN = "sixteen-or-more-characters"
QUESTION = {"question": "What is her A1c?"}


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8000", 200),
        ("127.0.0.1:1234", 200),
        ("[::1]:8000", 200),
        ("other.example", 400),
        ("localhost.other.example", 400),
        ("192.0.2.1", 400),
        ("[", 400),
        ("", 400),
    ],
)
def test_host(client, host, status):
    assert client.get("/api/patients", headers={"host": host}).status_code == status


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "http://localhost"}, 200),
        ({"origin": "http://localhost:9"}, 403),
        ({"origin": "http://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 403),
    ],
)
def test_origin(client, headers, status):
    assert client.post("/api/ask", json=QUESTION, headers=headers).status_code == status


def test_another_site_may_only_link_here(client):
    def status(destination):
        return client.get("/", headers={"sec-fetch-site": "cross-site", "sec-fetch-dest": destination}).status_code

    assert (status("document"), status("iframe"), status("script")) == (200, 403, 403)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"host": "0.0.0.0"}, "not a loopback"),
        ({"host": ""}, "not a loopback"),
        ({"names": ("charts.example",)}, "not a loopback"),
        ({"token": "short"}, "at least 16"),
        ({"token": TOKEN, "names": ("https://charts.example",)}, "a name alone"),
    ],
)
def test_refused_settings(options, cause):
    with pytest.raises(UsageError, match=cause):
        Access(**options)


def test_token(client_of):
    client = client_of(access=Access(names=("charts.example",), token=TOKEN))
    client.follow_redirects = False
    for path in ("/", "/api/patients", "/openapi.json", "/questions/rows", "/pairs/desk"):
        assert client.get(path).status_code == 401
    assert client.get("/", headers={"accept": "text/html"}).headers["location"] == "/login"
    assert client.get("/api/patients", headers={"authorization": f"Bearer {TOKEN}x"}).status_code == 401
    bearer = {"authorization": f"Bearer {TOKEN}"}
    assert client.get("/api/patients", headers=bearer | {"host": "charts.example"}).status_code == 200
    assert client.get("/api/patients", headers=bearer | {"host": "other.example"}).status_code == 400

    assert client.post("/login", data={"token": "wröng"}).status_code == 401
    cookie = client.post("/login", data={"token": TOKEN}).headers["set-cookie"]
    assert "HttpOnly" in cookie and TOKEN not in cookie
    assert client.get("/api/patients").status_code == 200


@pytest.mark.parametrize(
    ("then", "address"), [("/?patient=demo-2", "/?patient=demo-2"), ("//other.example", "/"), ("/\\other", "/")]
)
def test_signing_in_leads_only_to_these_pages(client_of, then, address):
    client = client_of(access=Access(token=TOKEN))
    response = client.post("/login", data={"token": TOKEN, "then": then}, follow_redirects=False)
    assert response.headers["location"] == address


def test_signing_out_ends_that_session_alone(client_of):
    client = client_of(access=Access(token=TOKEN))
    client.follow_redirects = False
    cookies = [client.post("/login", data={"token": TOKEN}).headers["set-cookie"].split(";")[0] for _ in range(2)]
    client.post("/logout", headers={"cookie": cookies[0]})
    assert [client.get("/api/patients", headers={"cookie": one}).status_code for one in cookies] == [401, 200]


def test_sizes(client):
    big, json = b" " * (MAX_BODY + 1), {"content-type": "application/json"}
    assert client.post("/api/ask", content=big, headers=json).status_code == 413
    assert client.post("/api/ask", content=iter([big]), headers=json).status_code == 413  # of no declared length
    assert client.get("/", params={"patient": "x" * 9000}).status_code == 414


def test_nothing_is_cached_or_loaded_from_elsewhere(client):
    for path in ("/", "/population", "/annotate", "/questions", "/pairs", "/mappings", "/docs", "/login"):
        response = client.get(path)
        assert (response.status_code, response.headers["cache-control"]) == (200, "no-store")
        assert response.headers["content-security-policy"].startswith("default-src 'none'")
        assert "//" not in response.text.replace("http://localhost", "")


def test_a_fault_is_logged_without_its_message(client, monkeypatch, caplog):
    def fail(self, question, *others):
        raise KeyError(question)

    monkeypatch.setattr(Engine, "ask", fail)
    response = client.post("/api/ask", json=QUESTION)
    assert response.status_code == 500
    assert "KeyError" in caplog.text and "A1c" not in caplog.text + response.text
