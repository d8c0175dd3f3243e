"""What a feed's poll costs when it finds nothing new."""

from collections.abc import Iterator

import jobs
from common import CONSIGN, run
from measure import Bench, Command, Contest


def feeds(bench: Bench, runs: int = 1000, files_per_run: int = 100) -> Iterator[Contest]:
    inbox = bench.folder / "inbox"
    inbox.mkdir()
    # Not in `out`, which is emptied before each command.
    job = jobs.cdm("inbox", {"outputDirectory": "loaded"})
    poll = run(bench, "feed", job | {"feed": {"once": True}})
    for number in range(runs):
        for file in range(number * files_per_run, (number + 1) * files_per_run):
            (inbox / f"{file:06}.csv").write_text(f"{file}\n")
        bench.run(poll)
    loaded = bench.folder / "loaded"
    rows = sum(path.read_text().count("\n") for path in loaded.glob("[!.]*"))
    if rows != runs * files_per_run:
        raise SystemExit(f"the feed loaded {rows} rows")
    listing: Command = [CONSIGN, "compile", run(bench, "listing", job | {"to": {"outputDirectory": "out"}})[2]]
    name = f"Idle poll of {rows:,} loaded files, after {runs:,} runs"
    yield Contest(name, poll, "`compile` with no ledger", listing, 0.5, lambda _: sorted(loaded.iterdir()))
