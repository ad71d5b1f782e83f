"""Prints the OpenAPI spec: `python -m treestill_service._app.spec > openapi/openapi.json`."""

import json

from treestill_service._app.assembly import create_app


def spec_text() -> str:
    return json.dumps(create_app(None).openapi(), indent=2) + "\n"


if __name__ == "__main__":
    print(spec_text(), end="")
