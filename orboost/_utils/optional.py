"""Importing the packages that only some modules need."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which could not be imported. "
            f'Install orboost with its "{extra}" extra: pip install "orboost[{extra}]".'
        ) from error
