"""How to sign in to a server."""

import os
from dataclasses import dataclass, field, fields
from typing import Self


@dataclass(frozen=True)
class Credentials:
    """A bearer token, a file that holds one, or a SMART Backend Services client with its private key."""

    token: str = field(default="", repr=False)
    token_file: str = ""
    client_id: str = ""
    key_file: str = ""  # PEM or JWK
    key_id: str = ""
    scope: str = ""

    @classmethod
    def from_environment(cls) -> Self:
        """Each field from FHIRQA_ and its name, such as FHIRQA_TOKEN."""
        return cls(**{one.name: os.environ.get(f"FHIRQA_{one.name.upper()}", "").strip() for one in fields(cls)})
