"""Time every command, Python call and HTTP route on a small input, the usual one, and ten times that."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.everything.call_rows import CALLS, time_calls
from benchmarks.everything.command_rows import COMMANDS, provide, sizes_of, time_command
from benchmarks.everything.inputs import World
from benchmarks.everything.results import HEADER, SIZES, TIMES, Timing, outgrown, table_line
from benchmarks.everything.route_rows import SERVERS, time_routes

SMALL_PAGES, USUAL_PAGES = 60, 1000

Places = dict[str, tuple[World, Path]]


def time_rows(wanted: Callable[[str], bool], places: Places) -> Iterator[tuple[str, dict[str, Timing]]]:
    for row in filter(wanted, COMMANDS):
        sizes = [size for size in places if size in sizes_of(row)]
        yield row, {size: time_command(row, *places[size]) for size in sizes}
    for groups, time_group in ((CALLS, time_calls), (SERVERS, time_routes)):
        for needs, start, rows in groups:
            if not (rows := list(filter(wanted, rows))) and not wanted(start):
                continue
            found = {}
            # The small size runs twice, so that compiling does not pass for a fixed cost.
            for size in [SIZES[0], *places] if len(places) == len(SIZES) else places:
                for name in needs:
                    provide(name, *places[size])
                found[size] = time_group(start, rows, places[size][1])
            for row in [start, *rows]:
                yield row, {size: timings[row] for size, timings in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.everything", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="TEXT", help="run only the rows that hold one of these")
    parser.add_argument("--skip", action="append", default=[], metavar="TEXT", help="leave out the rows that hold it")
    parser.add_argument("--pages", type=int, default=USUAL_PAGES, help="of the usual input")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--folder", type=Path, help="keeps the inputs and models for later runs")
    arguments = parser.parse_args()

    def wanted(row: str) -> bool:
        return any(text in row for text in arguments.only or [""]) and not any(text in row for text in arguments.skip)

    pages = dict(zip(SIZES, (SMALL_PAGES, arguments.pages, TIMES * arguments.pages), strict=True))
    rows = {}
    with TemporaryDirectory(prefix="textent-everything-") as scratch:
        root = (arguments.folder or Path(scratch)).resolve()
        os.environ["XDG_CACHE_HOME"] = str(root / "cache")  # for the second encoder's vectors
        places = {size: (World(pages[size]), root / str(pages[size])) for size in SIZES if size in arguments.sizes}
        for _, folder in places.values():
            folder.mkdir(parents=True, exist_ok=True)
        print(HEADER, file=sys.stderr)
        for row, timings in time_rows(wanted, places):
            print(table_line(row, timings), file=sys.stderr, flush=True)
            rows[row] = {size: timing._asdict() for size, timing in timings.items()} | {"outgrown": outgrown(timings)}
    print(json.dumps({"pages": pages, "rows": rows}, indent=1))
    if not rows:
        sys.exit("no row holds such a text")
    if flagged := [row for row, figures in rows.items() if figures["outgrown"]]:
        sys.exit("\n".join(["These grow faster than their job:", *flagged]))


if __name__ == "__main__":
    main()
