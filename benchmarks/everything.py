"""Runs every speed benchmark, and writes its tables into docs/benchmarks.md. Use an idle Linux machine."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

PARTS = ("epochs", "sweeps", "backends", "commands", "features", "scale", "browser")
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def replace_tables(page: str, part: str, tables: str) -> str:
    """Replace the text between the comments that name the script of `part`."""
    start, end = f"<!-- {part}.py -->", f"<!-- end of {part}.py -->"
    before, _, after = re.split(f"{re.escape(start)}(.*){re.escape(end)}", page, flags=re.DOTALL)
    return f"{before}{start}\n\n{tables.strip()}\n\n{end}{after}"


def run_part(part: str) -> str:
    command, lines = [sys.executable, Path(__file__).with_name(f"{part}.py")], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    if process.returncode:
        raise SystemExit(f"{part}.py failed. --only runs the remaining parts.")
    return "".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    for name in parser.parse_args().only:
        output = run_part(name)
        PAGE.write_text(replace_tables(PAGE.read_text(encoding="utf-8"), name, output), encoding="utf-8")
