"""`python -m treestill_service` is the `treestill` command."""

from treestill_service._cli import main

if __name__ == "__main__":
    main()
