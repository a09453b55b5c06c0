"""Schemathesis against the OpenAPI document: no 5xx, and no answer outside the schema.

Set FUZZ_EXAMPLES for a longer run.
"""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)
from werkzeug import Request, Response

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "10"))


def fuzz(operation, ids, authorization):
    """Give the statuses met. Most cases name real things, or they would all stop at a 404."""
    statuses = set()

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(case=st.one_of(*map(operation.as_strategy, GenerationMode)), invented=st.integers(0, 4))
    def check(case, invented):
        if invented < 4 and "{id}" in operation.path:
            case.path_parameters = {"id": ids[operation.path.split("/")[2]]}
        if invented < 4 and isinstance(case.body, dict) and "dataset" in case.body:
            case.body = {**case.body, "dataset": ids["datasets"]}
        response = case.call_and_validate(headers=authorization, checks=CHECKS)
        statuses.add(response.status_code)

    check()
    return statuses


@pytest.mark.parametrize("each_api", ["postgresql"], indirect=True)  # The stricter database.
def test_no_request_gets_a_server_error_or_an_undocumented_answer(each_api):
    @Request.application
    def closing_downloads(request):  # Schemathesis does not close what it has read.
        return Response.from_app(each_api.app, request.environ, buffered=True)

    each_api.configure(max_wait_seconds=0)
    ids, authorization = each_api.one_of_each(), dict(each_api.client.headers)
    schema = schemathesis.openapi.from_wsgi("/openapi.json", closing_downloads)
    schema.validate()
    schema.config.generation.update(with_security_parameters=False)
    operations = [result.ok() for result in schema.get_all_operations()]

    statuses = set()
    for operation in sorted(operations, key=lambda each: each.method.upper() == "DELETE"):
        statuses |= fuzz(operation, ids, {"Authorization": authorization["authorization"]})

    assert statuses >= {200, 202, 204, 404, 422}
