"""Gets and renews the bearer token for a server."""

import ipaddress
import re
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Any

import httpx2
import orjson

from fhirqa.errors import DataError, ServerError, UsageError
from fhirqa.records.server.credentials import Credentials

_ASSERTION_SECONDS = 240  # SMART allows five minutes, and clocks differ


def check_private(url: httpx2.URL) -> None:
    try:
        is_local = url.host == "localhost" or ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        is_local = False
    if url.scheme != "https" and not is_local:
        raise UsageError(f"credentials are not sent unencrypted to {url.host}; use https")


def _read(file: str) -> str:
    try:
        return Path(file).read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise DataError(f"{file}: cannot be read ({getattr(error, 'strerror', None) or 'not UTF-8 text'})") from None


class Tokens:
    def __init__(self, credentials: Credentials, smart_configuration: Callable[[], Any], timeout: float) -> None:
        if bool(credentials.client_id) != bool(credentials.key_file):
            raise UsageError("SMART Backend Services needs both FHIRQA_CLIENT_ID and FHIRQA_KEY_FILE")
        if sum(map(bool, (credentials.token, credentials.token_file, credentials.client_id))) > 1:
            raise UsageError("set only one of FHIRQA_TOKEN, FHIRQA_TOKEN_FILE and FHIRQA_CLIENT_ID")
        self._credentials, self._smart_configuration, self._timeout = credentials, smart_configuration, timeout
        self._token = ""
        self._lock = Lock()

    def get(self, refused: str = "") -> str:
        """The token; a new one, if there can be one, when the last was `refused`."""
        with self._lock:
            if self._token == refused or not self._token:
                self._token = self._obtain()
            return self._token

    def _obtain(self) -> str:
        given = self._credentials
        token = self._from_smart() if given.client_id else _read(given.token_file) if given.token_file else given.token
        token = re.sub(r"(?i)^bearer\s+", "", token)
        if not re.fullmatch(r"[!-~]*", token) or (given.token_file and not token):
            raise DataError("the token must be one word of printable ASCII")
        return token

    def _from_smart(self) -> str:
        from authlib.common.errors import AuthlibBaseError
        from authlib.integrations.httpx_client import OAuth2Client
        from authlib.oauth2.rfc7523 import PrivateKeyJWT
        from joserfc.errors import JoseError

        given, key = self._credentials, self._key()
        configuration = self._smart_configuration()
        if not isinstance(endpoint := configuration.get("token_endpoint"), str):
            raise ServerError("its SMART configuration names no token_endpoint")
        check_private(httpx2.URL(endpoint))
        header = {"typ": "JWT", "kid": given.key_id or key.kid or key.thumbprint()}
        algorithm = "RS384" if key.key_type == "RSA" else "ES384"
        method = PrivateKeyJWT(endpoint, headers=header, alg=algorithm, expires_in=_ASSERTION_SECONDS)
        # SMART 2 spells the scope differently, and a server says when it knows that spelling.
        scope = given.scope or (
            "system/*.rs" if "permission-v2" in configuration.get("capabilities", ()) else "system/*.read"
        )
        try:
            with OAuth2Client(given.client_id, key, method, scope=scope, timeout=self._timeout) as client:
                return str(client.fetch_token(endpoint, grant_type="client_credentials")["access_token"])
        except (AuthlibBaseError, JoseError) as error:
            raise ServerError(f"signing in as {given.client_id} failed ({str(error.error)[:60]})") from None
        except (httpx2.HTTPError, ValueError, KeyError, TypeError) as error:
            raise ServerError(f"its token endpoint gave no token ({type(error).__name__})", may_pass=True) from None

    def _key(self) -> Any:
        from joserfc import jwk
        from joserfc.errors import JoseError

        text = _read(self._credentials.key_file)
        for family in (jwk.RSAKey, jwk.ECKey):
            try:
                material = orjson.loads(text) if text.startswith("{") else text
                key = family.import_key(material)
            except (JoseError, ValueError, TypeError, KeyError):
                continue
            if key.is_private:
                return key
        raise DataError(f"{self._credentials.key_file}: not an unencrypted RSA or EC private key, as PEM or JWK")
