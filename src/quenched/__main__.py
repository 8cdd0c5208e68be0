"""`python -m quenched` is the `quenched` command."""

from quenched.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
