"""Leaves out the requests that break a rule which the description can give only in words.

JSON Schema counts a string's characters and not its bytes, and OpenAPI cannot tie one query
parameter to another. The name of a cursor may be a webhook's in an answer, but not in a request.
The gateway refuses such requests, as the tests in `contract` and `gateway` show.
"""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import schemathesis

NAME_BYTES = {"channel": 255, "name": 255, "cursor": 255, "user": 250, "from": 250, "after": 250}


def fields(case: schemathesis.Case[Any]) -> Iterator[tuple[str, object]]:
    for name, value in case.path_parameters.items():
        yield name, unquote(str(value))
    entries = case.body if isinstance(case.body, list) else [case.body]
    for part in [case.query, *entries]:
        if isinstance(part, dict):
            yield from part.items()


def is_too_long_only_in_bytes(name: str, value: object) -> bool:
    if name not in NAME_BYTES or not isinstance(value, str):
        return False
    return len(value) <= NAME_BYTES[name] < len(value.encode(errors="replace"))


def is_a_webhooks_cursor(name: str, value: object) -> bool:
    return name in {"name", "cursor"} and str(value).startswith("$webhook:")


@schemathesis.hook
def filter_case(context: schemathesis.HookContext, case: schemathesis.Case[Any]) -> bool:
    if {"after_id", "after_session"} & case.query.keys() and "after" not in case.query:
        return False
    if any(is_a_webhooks_cursor(*field) for field in fields(case)):
        return False
    return not any(is_too_long_only_in_bytes(*field) for field in fields(case))
