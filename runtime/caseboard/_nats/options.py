"""Where NATS is, and how to be let in."""

import ssl
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct

from caseboard_protocol.errors import Invalid


class NatsOptions(Struct, frozen=True):
    """`url` is one or more URLs joined by commas; each may hold `token@` or `user:password@`."""

    url: str
    prefix: str = "cb"
    credentials: Path | None = None  # a .creds file
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None

    def __repr__(self) -> str:
        return f"NatsOptions({self.shown!r}, prefix={self.prefix!r})"

    @property
    def servers(self) -> list[str]:
        urls = [url.strip() for url in self.url.split(",") if url.strip()]
        return [url if "://" in url else f"nats://{url}" for url in urls]

    @property
    def shown(self) -> str:
        """The addresses without their secrets."""
        return ",".join(url.rpartition("@")[2].rpartition("://")[2] for url in self.servers)

    @property
    def user(self) -> str | None:
        parts = urlsplit(self.servers[0])
        return parts.username if parts.password is not None else None

    def check(self) -> None:
        try:
            parts = [urlsplit(url) for url in self.servers]
            ports = [part.port for part in parts]
        except ValueError:
            ports = []
        if not ports or any(p.scheme not in ("nats", "tls") or not p.hostname for p in parts):
            raise Invalid(f"bad NATS URL {self.shown!r}: write it as nats://host:4222")
        for path in (self.credentials, self.tls_ca, self.tls_cert, self.tls_key):
            if path and not Path(path).is_file():
                raise Invalid(f"there is no file {path}")

    def tls(self) -> ssl.SSLContext | None:
        if not (self.tls_ca or self.tls_cert):
            return None
        try:
            context = ssl.create_default_context(cafile=self.tls_ca)
            if self.tls_cert:
                context.load_cert_chain(self.tls_cert, self.tls_key)
        except OSError as error:
            raise Invalid(f"cannot load the TLS files for NATS: {error}") from None
        return context
