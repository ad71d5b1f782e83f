"""The `treestill` command, which `python -m treestill_service` runs too."""

from typing import TYPE_CHECKING

from treestill_service._cli import run

if TYPE_CHECKING:
    from fastapi import FastAPI

    from treestill_service._runtime.lifetime import Runtime


def main() -> None:
    run(_create_app)


def _create_app(runtime: "Runtime") -> "FastAPI":
    from treestill_service._app.assembly import create_app  # Only the commands that serve wait for this.

    return create_app(runtime)


if __name__ == "__main__":
    main()
