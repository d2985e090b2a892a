"""The instructions that each vector step runs on Arm64, with NEON and as plain C, counted by qemu.

It needs gcc-aarch64-linux-gnu and qemu-user. A count is not a time.
"""

import subprocess
import tempfile
from pathlib import Path

import pandas as pd
from report import publish

HERE, CALLS = Path(__file__).parent, 100
STEPS = [  # as instructions.c numbers them, from 1
    "A ridge's rounded products",
    "Latent factors' products, over four rows",
    "Predicting 256 rows: a cut",
    "A node of a deep tree",
    "A tree's leaves",
    "A split by category",
]


def counts(*flags: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        program = str(Path(folder, "steps"))
        compiler = ["aarch64-linux-gnu-gcc", "-O3", "-ffp-contract=off", "-static", *flags]
        sources = ["-I", str(HERE.parent / "src"), str(HERE / "instructions.c")]
        subprocess.run([*compiler, *sources, "-o", program], check=True)
        tracer = ["qemu-aarch64", "-singlestep", "-d", "exec,nochain", program]
        idle, *totals = (
            subprocess.run([*tracer, str(step)], capture_output=True, check=True).stderr.count(
                b"\n"
            )
            for step in range(len(STEPS) + 1)
        )
    return [(total - idle) / CALLS for total in totals]


if __name__ == "__main__":
    table = pd.DataFrame({"NEON": counts(), "Plain C": counts("-DORBOOST_PLAIN")}, STEPS)
    publish("speed.md", "instructions", table.map("{:,.0f}".format))
