"""The `treestill` command, which `python -m treestill_service` runs too."""

from treestill_service._cli import main

if __name__ == "__main__":
    main()
