"""A person in Chromium, on the real stack."""

import secrets

import pytest

from rnmf_service.store import keys
from tests.browser import chromium, tab


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def key(stack):
    """The key of a project that is still empty."""
    return keys.create_key(stack.store, f"browser-{secrets.token_hex(4)}")[1]


@pytest.fixture
def page(browser, stack):
    with tab(browser, stack.url) as page:
        yield page
