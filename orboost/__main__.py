"""The command line, as `python -m orboost`."""

from ._cli.main import main as _main

if __name__ == "__main__":
    _main()
