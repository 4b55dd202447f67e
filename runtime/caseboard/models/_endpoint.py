"""What one process's calls to a model share: a client, slots, a breaker and a cache."""

import os
import time
from collections import OrderedDict
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import anyio
import msgspec
from anyio.lowlevel import RunVar

from ._model import Model

if TYPE_CHECKING:
    from openai import AsyncOpenAI

T = TypeVar("T")

_CACHED = 1000
_MAX_ERROR = 500
_TEMPORARY = {408, 409, 425, 429}


class Failure(Exception):
    """`free` means that the endpoint cannot have counted anything."""

    def __init__(
        self, text: str, *, temporary: bool = True, free: bool = False, after: float = 0
    ) -> None:
        super().__init__(text)
        self.temporary, self.free, self.after = temporary, free, after


class Breaker:
    """Opens after failures in a row. Once it has waited, it lets one call through to try."""

    def __init__(self, failures: int, seconds: float) -> None:
        self._limit, self._seconds = failures, seconds
        self._failures, self._until = 0, 0.0

    @property
    def wait(self) -> float:
        """The seconds until a call may go."""
        return max(self._until - time.monotonic(), 0) if self._failures >= self._limit else 0

    def trying(self) -> None:
        self._until = max(self._until, time.monotonic() + self._seconds)

    def failed(self, retry_after: float) -> None:
        self._failures += 1
        self._until = time.monotonic() + max(self._seconds, retry_after)

    def answered(self) -> None:
        self._failures = 0


class Cache(Generic[T]):
    def __init__(self) -> None:
        self._entries: OrderedDict[str, tuple[float, T]] = OrderedDict()

    def get(self, key: str, seconds: float) -> T | None:
        if (entry := self._entries.get(key)) and time.monotonic() - entry[0] < seconds:
            self._entries.move_to_end(key)
            return entry[1]
        return None

    def put(self, key: str, value: T) -> None:
        self._entries[key] = time.monotonic(), value
        self._entries.move_to_end(key)
        if len(self._entries) > _CACHED:
            self._entries.popitem(last=False)


class Endpoint:
    def __init__(self, model: Model) -> None:
        self.slots = anyio.Semaphore(model.concurrency)
        self.breaker = Breaker(model.breaker_failures, model.breaker_seconds)
        self.cache: Cache[Any] = Cache()
        self._url, self._key_env = model.url, model.api_key_env
        self._client: AsyncOpenAI | None = None
        self._connecting = anyio.Lock()

    async def post(self, path: str, body: dict[str, Any], seconds: float) -> bytes:
        """One request, never repeated: retries are the supervisor's."""
        client = await self._connect()
        import httpx2
        import openai

        # Without this, a key in OPENAI_CUSTOM_HEADERS would replace the endpoint's own.
        own: openai.RequestOptions = {"headers": {"Authorization": f"Bearer {client.api_key}"}}
        try:
            with anyio.fail_after(seconds):  # the client's own time-out is for each read
                response = await client.post(path, body=body, cast_to=httpx2.Response, options=own)
        except openai.APIStatusError as error:
            raise self._rejection(error.response) from None
        except TimeoutError:
            raise Failure(f"no reply within {seconds:g} s") from None
        except openai.APIError as error:
            cause = error.__cause__ or error
            unsent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise Failure(self.quote(f"{type(cause).__name__}: {cause}"), free=unsent) from None
        return response.content

    def quote(self, text: str) -> str:
        """An endpoint's own words, short, and without the key, which some of them echo."""
        if self._key_env and self._client:
            text = text.replace(self._client.api_key, "[key]")
        return " ".join(text[:_MAX_ERROR].split())

    def _rejection(self, response: Any) -> Failure:
        status = response.status_code
        text = response.text
        with suppress(msgspec.DecodeError, RecursionError, LookupError, TypeError):
            text = str(msgspec.json.decode(response.content)["error"]["message"])
        spent = "insufficient_quota" in response.text  # a 429 that waiting will not mend
        return Failure(
            f"HTTP {status}: {self.quote(text)}",
            temporary=(status in _TEMPORARY or status >= 500) and not spent,
            free=status < 500 and status != 408,
            after=_retry_after(response.headers),
        )

    async def _connect(self) -> "AsyncOpenAI":
        # Never None, or the client would send OPENAI_API_KEY to whichever endpoint this is.
        key = os.environ.get(self._key_env, "").strip() if self._key_env else "none"
        if not (key and key.isascii() and key.isprintable()):
            problem = f"the environment variable {self._key_env} holds no key"
            raise Failure(problem, temporary=False, free=True)

        def build() -> "AsyncOpenAI":
            from openai import AsyncOpenAI, Timeout

            timeout = Timeout(None, connect=10)
            return AsyncOpenAI(base_url=self._url, api_key=key, max_retries=0, timeout=timeout)

        async with self._connecting:
            self._client = self._client or await anyio.to_thread.run_sync(build)
        self._client.api_key = key
        return self._client


_endpoints: RunVar[dict[tuple[object, ...], Endpoint]] = RunVar("model_endpoints")


def endpoint_of(model: Model) -> Endpoint:
    """Settings that differ only in how they ask, or in what they may spend, share one."""
    _endpoints.set(endpoints := _endpoints.get({}))
    limits = model.concurrency, model.breaker_failures, model.breaker_seconds
    key = model.url, model.name, model.api_key_env, *limits
    if key not in endpoints:
        endpoints[key] = Endpoint(model)
    return endpoints[key]


def _retry_after(headers: Any) -> float:
    value, seconds = headers.get("retry-after", ""), 0.0
    with suppress(ValueError, OverflowError):
        seconds = parsedate_to_datetime(value).timestamp() - time.time()
    with suppress(ValueError):
        seconds = float(value)
    with suppress(ValueError):
        seconds = float(headers.get("retry-after-ms", "")) / 1000
    return min(seconds, 86_400) if seconds > 0 else 0
