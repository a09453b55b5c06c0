"""Browser sessions. A random token stands for a key, on every host, until either one ends."""

import hashlib
import secrets

from sqlalchemy import delete, select

from rnmf_service.store.database import DatabaseNow, Store
from rnmf_service.store.keys import Caller, caller_by_id
from rnmf_service.store.sign_in_tables import SignIn

LIFETIME_SECONDS = 12 * 3600


def new_token() -> str:
    return secrets.token_urlsafe(32)


def begin(store: Store, caller: Caller) -> str:
    """Give the token of a new session, and clear out those that have expired."""
    token, expiry = new_token(), DatabaseNow() + LIFETIME_SECONDS
    with store.write() as session:
        session.execute(delete(SignIn).where(SignIn.expires_at < DatabaseNow()))
        session.add(SignIn(digest=_digest(token), key=caller.key_id, expires_at=expiry))
    return token


def caller_of(store: Store, token: str) -> Caller | None:
    live = SignIn.digest == _digest(token), SignIn.expires_at >= DatabaseNow()
    with store.read() as session:
        key_id = session.scalar(select(SignIn.key).where(*live))
    return caller_by_id(store, key_id) if key_id else None


def end(store: Store, token: str) -> None:
    with store.write() as session:
        session.execute(delete(SignIn).where(SignIn.digest == _digest(token)))


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
