"""The one way in which the client makes a request."""

import random
import warnings
from collections.abc import Iterator, Mapping
from itertools import count
from time import sleep
from typing import IO, Any, TypeVar
from uuid import uuid4

import httpx
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from rnmf.client.address import is_local, key_for, server_url
from rnmf.client.errors import ApiError, NotFoundError, QueueFullError, UnavailableError, error_of
from rnmf.client.payloads import Files, plain
from rnmf.views import WARNING_HEADER, Document, Output

Answer = TypeVar("Answer", bound=BaseModel)

CONNECT_SECONDS = 10
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 30


class _Page(Output):
    items: list[Document]
    next_page_token: str | None = None


class Connection:
    def __init__(
        self,
        url: str | None,
        key: str | None,
        timeout: float,
        retries: int,
        transport: httpx.BaseTransport | None,
    ) -> None:
        address = server_url(url)
        self.url = str(address).rstrip("/")
        self._retries = retries
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {key_for(address, key)}"},
            timeout=httpx.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS)),
            transport=transport,
            trust_env=not is_local(address),  # A proxy must not see the local server's key.
        )

    def request(
        self,
        method: str,
        path: str,
        fields: Mapping[str, Any] | None = None,
        *,
        files: Files = (),
        into: IO[bytes] | None = None,
        wait: int = 0,
        repeatable: bool = True,
    ) -> bytes:
        """Give the answer's body, or stream it `into` a file. Retry while the server is away.

        `fields` that are not None become the query of a GET, the form beside `files`, or JSON.
        Every try carries the same `idempotency_key`, so the server acts on one of them only.
        """
        given = plain({name: one for name, one in (fields or {}).items() if one is not None})
        headers = {"Prefer": f"wait={wait}"} if wait else {}
        content: dict[str, Any] = {"params": given}
        if method in ("POST", "PUT"):
            headers["Idempotency-Key"] = given.pop("idempotency_key", None) or uuid4().hex
            content = {"data": given, "files": files} if files else {"content": to_json(given)}
            headers |= {} if files else {"Content-Type": "application/json"}
        for attempt in count():
            pause = FIRST_PAUSE * 2**attempt
            try:
                with self._http.stream(method, path, headers=headers, **content) as response:
                    if response.is_success:
                        if WARNING_HEADER in response.headers:
                            warnings.warn(response.headers[WARNING_HEADER], stacklevel=2)
                        return _receive(response, into)
                    error = error_of(response)
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause = int(asked)
            except httpx.RequestError as cause:
                error = UnavailableError(f"no answer from {self.url}: {cause}")
            if attempt and method == "DELETE" and isinstance(error, NotFoundError):
                break  # An earlier try worked, and its answer was lost.
            passing = isinstance(error, UnavailableError | QueueFullError)
            if not (passing and repeatable and attempt < self._retries):
                raise error
            sleep(min(pause, LONGEST_PAUSE) * random.uniform(1, 1.25))
        return b""

    def ask(self, answer: type[Answer], method: str, path: str, *args: Any, **how: Any) -> Answer:
        """Make a request and parse its answer, passing over fields that a newer server adds."""
        content = self.request(method, path, *args, **how)
        try:
            return answer.model_validate_json(content, extra="ignore")
        except ValidationError as error:
            raise ApiError(f"{self.url}{path} did not answer as an rnmf server does") from error

    def items(
        self,
        item: type[Answer],
        path: str,
        *,
        method: str = "GET",
        files: Files = (),
        **fields: Any,
    ) -> Iterator[Answer]:
        """Give the items of a list, fetching each page when it is reached."""
        while True:
            page = self.ask(_Page, method, path, fields, files=files)
            yield from map(item.model_validate, page.items)
            if not page.next_page_token:
                return
            fields["page_token"] = page.next_page_token

    def close(self) -> None:
        self._http.close()


def _receive(response: httpx.Response, into: IO[bytes] | None) -> bytes:
    if into is None:
        return response.read()
    into.seek(0)
    into.truncate()
    into.writelines(response.iter_bytes())
    return b""
