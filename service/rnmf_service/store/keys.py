"""API keys, and the browser sessions that stand for them. Both are stored hashed."""

import hashlib
import os
import re
import secrets
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import bindparam, delete, select

from rnmf.core.errors import InputError
from rnmf_service.store.database import DatabaseNow, Store, take_turns
from rnmf_service.store.errors import NotFoundError
from rnmf_service.store.tables import ApiKey, SignIn

FIRST_PROJECT = "default"
SIGN_IN_SECONDS = 12 * 3600
_MADE = "key file"
"""The name of a first key that the service made for itself."""
_LIVE = select(ApiKey.id, ApiKey.project, ApiKey.read_only).where(ApiKey.revoked_at.is_(None))
_BY_DIGEST = _LIVE.where(ApiKey.digest == bindparam("digest"))


class Caller(NamedTuple):
    key_id: str
    project: str
    read_only: bool


def authenticate(store: Store, key: str) -> Caller | None:
    """Ask the database every time, so that a revoked key stops working at once everywhere."""
    with store.read() as session:
        row = session.connection().execute(_BY_DIGEST, {"digest": _digest(key)}).first()
    return row and Caller(*row)


def caller_by_id(store: Store, key_id: str) -> Caller | None:
    with store.read() as session:
        row = session.execute(_LIVE.where(ApiKey.id == key_id)).first()
    return row and Caller(*row)


def create_key(
    store: Store, project: str, *, read_only: bool = False, name: str | None = None
) -> tuple[ApiKey, str]:
    """Give the new key's record and the key itself, which cannot be read again."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", project):
        message = "a project's name is up to 64 letters, digits, dots, dashes and underscores"
        raise InputError(message, "project")
    if name == _MADE:
        raise InputError(f"the name {_MADE!r} is kept for the service's first key", "name")
    key = _new_key()
    row = _record(key, project=project, read_only=read_only, name=name)
    with store.write() as session:
        session.add(row)
    return row, key


def list_keys(store: Store) -> Sequence[ApiKey]:
    with store.read() as session:
        return session.scalars(select(ApiKey).order_by(ApiKey.project, ApiKey.created_at)).all()


def revoke_key(store: Store, id: str) -> None:
    with store.write() as session:
        row = session.get(ApiKey, id)
        if row is None:
            raise NotFoundError("no key has this id; `rnmf keys list` shows their ids")
        if row.revoked_at is None:
            row.revoked_at = DatabaseNow()


def install_first_key(store: Store) -> str:
    """Give the first project `RNMF_API_KEY`, or else the key in the data folder, and return it.

    A new `RNMF_API_KEY` replaces the first keys before it, given or made. A revoked key stays
    revoked.
    """
    given = store.settings.api_key
    key = given.get_secret_value().strip() if given else _key_on_file(store)
    with store.write() as session:
        take_turns(session, "first key")
        if given:
            made = (ApiKey.project == FIRST_PROJECT) & (ApiKey.name == _MADE)
            replaced = (ApiKey.from_environment | made) & ApiKey.revoked_at.is_(None)
            ending = delete(ApiKey).where(replaced, ApiKey.digest != _digest(key))
            ended = session.scalars(ending.returning(ApiKey.digest)).all()
            # Left there, the key would come back with the next start that has no RNMF_API_KEY.
            file = store.settings.key_file
            if ended and file.exists() and _digest(file.read_text().strip()) in ended:
                file.unlink()
        if not session.scalar(select(ApiKey.id).where(ApiKey.digest == _digest(key))):
            row = _record(key, project=FIRST_PROJECT, read_only=False, from_environment=bool(given))
            row.name = "RNMF_API_KEY" if given else _MADE
            session.add(row)
    return key


def _key_on_file(store: Store) -> str:
    path = store.settings.key_file
    if not path.exists():
        # Linking a finished, owner-only file lets just one of two racing starts win.
        with tempfile.NamedTemporaryFile("w", dir=store.settings.folder()) as draft:
            print(_new_key(), file=draft, flush=True)
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                path.hardlink_to(Path(draft.name))
    return path.read_text().strip()


def _new_key() -> str:
    return f"rnmf_{secrets.token_urlsafe(32)}"


def _digest(key: str) -> str:
    # Keys are random and long, so a slow password hash would add nothing but latency.
    return hashlib.sha256(key.encode()).hexdigest()


def _record(key: str, **columns: object) -> ApiKey:
    return ApiKey(id=f"key_{secrets.token_hex(6)}", digest=_digest(key), **columns)


def new_token() -> str:
    return secrets.token_urlsafe(32)


def begin_sign_in(store: Store, caller: Caller) -> str:
    """Give the token of a new session, and clear out those that have expired."""
    token, expiry = new_token(), DatabaseNow() + SIGN_IN_SECONDS
    with store.write() as session:
        session.execute(delete(SignIn).where(SignIn.expires_at < DatabaseNow()))
        session.add(SignIn(digest=_digest(token), key=caller.key_id, expires_at=expiry))
    return token


def caller_by_token(store: Store, token: str) -> Caller | None:
    live = SignIn.digest == _digest(token), SignIn.expires_at >= DatabaseNow()
    with store.read() as session:
        key_id = session.scalar(select(SignIn.key).where(*live))
    return caller_by_id(store, key_id) if key_id else None


def end_sign_in(store: Store, token: str) -> None:
    with store.write() as session:
        session.execute(delete(SignIn).where(SignIn.digest == _digest(token)))
