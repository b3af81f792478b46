"""Checks each #include against the table of folders in docs/architecture.md.

A file belongs to the row with the longest path that matches. A row may use the rows that it names, and
all that those may use.
"""

import re
import subprocess
import sys
from pathlib import Path

Table = dict[str, list[str]]  # from a row's path to those that it names


def read_table(page: str) -> Table:
    table: Table = {}
    for row in page.partition("| Folder | Holds | May use |")[2].partition("\n\n")[0].splitlines()[2:]:
        own, _, used = (re.findall(r"`([^`]+)`", cell) for cell in row.strip("|").split("|"))
        # The folders of one row may use each other.
        table |= dict.fromkeys(own, own + used)
    return table


def reachable(table: Table, start: str) -> set[str]:
    found, waiting = set(), [start]
    while waiting:
        found.add(row := waiting.pop())
        waiting += set(table[row]) - found
    return found


def row_of(table: Table, path: str) -> str | None:
    return max((row for row in table if path.startswith(row)), key=len, default=None)


def find_faults(table: Table, sources: list[str]) -> list[str]:
    by_spelling = {path: path for path in sources} | {
        path.partition("/include/")[2]: path for path in sources
    }
    faults = []
    for path in sources:
        if (row := row_of(table, path)) is None:
            faults.append(f"{path}: its folder is not in the table")
            continue
        allowed = reachable(table, row)
        for spelling in re.findall(r'^#include ["<](.+)[">]', Path(path).read_text(), re.MULTILINE):
            if spelling in by_spelling and (used := row_of(table, by_spelling[spelling])) not in allowed:
                faults.append(f"{path} includes {spelling}, but {row} may not use {used}")
    return faults


if __name__ == "__main__":
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.cpp", "*.hpp", ":!tests"]
    files = subprocess.run(listing, check=True, capture_output=True, text=True).stdout.splitlines()
    sys.exit("\n".join(find_faults(read_table(Path("docs/architecture.md").read_text()), files)) or 0)
