"""The HTTP API. A route parses, calls one function and serialises."""

from apiflask.schema_adapters import registry

from rnmf_service.http.parsing import SchemaAdapter

# A route takes its adapter when it is defined, so this must come before any is imported.
registry.register("pydantic", SchemaAdapter)
