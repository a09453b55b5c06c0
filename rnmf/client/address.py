"""Which server a client talks to, and with which key."""

import ipaddress
import os
from pathlib import Path

import httpx

from rnmf.client.errors import AccessError
from rnmf.core.errors import InputError

LOCAL_URL = "http://127.0.0.1:8000"


def server_url(given: str | None) -> httpx.URL:
    text = given or os.environ.get("RNMF_URL") or LOCAL_URL
    try:
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host:
            return url
    except httpx.InvalidURL:
        pass
    raise InputError(f"a server's address looks like {LOCAL_URL}, not {text!r}", "url")


def is_local(url: httpx.URL) -> bool:
    try:
        return url.host == "localhost" or ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        return False


def key_for(url: httpx.URL, given: str | None) -> str:
    key = (given or os.environ.get("RNMF_API_KEY") or _stored_key(url)).strip()
    if not (key and key.isascii() and key.isprintable()):
        raise AccessError("the API key is blank, or holds characters that no key has")
    return key


def _stored_key(url: httpx.URL) -> str:
    if not is_local(url):
        raise AccessError(f"set RNMF_API_KEY to a key for {url.host}")
    path = Path(os.environ.get("RNMF_DATA_DIR") or "~/.rnmf").expanduser() / "api-key"
    try:
        return path.read_text()
    except OSError as error:
        message = f"no key in {path} ({error.strerror}); start `rnmf serve`, or set RNMF_API_KEY"
        raise AccessError(message) from None
