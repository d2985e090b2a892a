"""Fuzz the model reader with atheris: python ci/fuzz_model_file.py -max_total_time=600

Keep any failure that it finds as a case in tests/_io/test_model_file.py.
"""

import random
import sys
import tempfile
import zlib
from pathlib import Path

import atheris

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path.insert(0, str(TESTS))
with atheris.instrument_imports(include=["orboost"]):
    from damage import damage, use

    import orboost._io.json  # noqa: F401


def mutate(data: bytes, max_size: int, seed: int) -> bytes:
    """Mostly changes that keep the JSON well formed, which random bytes seldom would."""
    if seed % 4:
        try:
            return damage(data, random.Random(seed))[:max_size]
        except (ValueError, TypeError, LookupError, zlib.error):
            pass
    return atheris.Mutate(data, max_size)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        seeds = [str(folder) for folder in (TESTS / "saved").glob("format-*")]
        atheris.Setup([*sys.argv, corpus, *seeds], use, custom_mutator=mutate)
        atheris.Fuzz()
