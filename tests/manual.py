"""Running the manual's examples. As a script, it rewrites the output and the plots that they show.

A page's blocks run in order, in one namespace. A `text` block after a `python` block is what that
prints. A `console` block is an orboost command, and then what that prints.
"""

import contextlib
import io
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLE = re.compile(
    r"```python\n(?P<code>.*?)```(?P<output>\n\n```text\n.*?```)?|```console\n\$ (?P<command>.*?)\n.*?```",
    re.DOTALL,
)


def with_fresh_output(text):
    """A page with what its examples print now. They write their files in the working folder."""
    names = {"__name__": "__main__"}

    def run(example):
        with contextlib.redirect_stdout(io.StringIO()) as stream:
            if example["command"]:
                from orboost._cli.main import main

                main(shlex.split(example["command"])[1:])
            else:
                exec(example["code"], names)
        printed = re.sub(" +\n", "\n", stream.getvalue())
        if example["command"]:
            return f"```console\n$ {example['command']}\n{printed}```"
        return f"```python\n{example['code']}```" + f"\n\n```text\n{printed}```" * bool(printed)

    return EXAMPLE.sub(run, text)


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            page.write_text(with_fresh_output(page.read_text("utf-8")), "utf-8")
            for picture in Path().glob("*.png"):
                shutil.copy(picture, ROOT / "docs" / "images")
