"""Who may reach the app."""

import hmac
import secrets
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from fhirqa.errors import UsageError

TOKEN_VARIABLE = "FHIRQA_WEB_TOKEN"
_SHORTEST_TOKEN = 16


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


def is_loopback(name: str) -> bool:
    return address.is_loopback if (address := _address(name)) else name.lower() == "localhost"


@dataclass(frozen=True)
class Access:
    """`names` are those by which browsers know this machine, besides `host`."""

    host: str = "127.0.0.1"
    names: tuple[str, ...] = ()
    token: str = field(default="", repr=False)
    _sessions: set[str] = field(default_factory=set, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.token and not (len(self.token) >= _SHORTEST_TOKEN and self.token.isascii()):
            raise UsageError(f"{TOKEN_VARIABLE} must have at least {_SHORTEST_TOKEN} characters, all of them ASCII")
        for name in self.names:
            if not _address(name) and {":", "/", "*"}.intersection(name):
                raise UsageError(f"--allow-host takes a name alone, such as charts.example.org, not {name!r}")
        for name in (self.host, *self.names):
            if not (self.token or is_loopback(name)):
                raise UsageError(
                    f"{name!r} is not a loopback address, so others could read the charts; set {TOKEN_VARIABLE} to a "
                    f"secret of at least {_SHORTEST_TOKEN} characters"
                )

    def knows(self, host_header: str) -> bool:
        """A foreign page can point its own name at this machine. It cannot do that with an address."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        is_listed = name in {one.lower() for one in (self.host, *self.names) if one}
        return is_listed or is_loopback(name) or bool(self.token and _address(name))

    def start_session(self) -> str:
        """What a browser keeps in place of the token."""
        self._sessions.add(session := secrets.token_urlsafe())
        return session

    def end_session(self, session: str) -> None:
        self._sessions.discard(session)

    def is_session(self, given: str) -> bool:
        return given in self._sessions

    def is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.strip().encode(), self.token.encode())

    def admits(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        return not self.token or (scheme.lower() == "bearer" and self.is_token(given))
