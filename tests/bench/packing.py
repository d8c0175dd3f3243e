"""JSON lines, and compression on every core."""

import gzip
import hashlib
import shlex
from collections.abc import Iterator
from pathlib import Path

import data
import jobs
from common import DUCK, PEER, TOOLS, outputs, run, same_bytes
from measure import Bench, Command, Contest


def shell(program: str, arguments: str) -> Command:
    return ["sh", "-c", f"{shlex.quote(str(TOOLS / 'usr/bin' / program))} {arguments}"]


def same_when_unpacked(folder: Path) -> object:
    with gzip.open(outputs(folder)[0]) as file:
        return hashlib.file_digest(file, "sha1").hexdigest()


def json_lines(bench: Bench) -> Iterator[Contest]:
    data.orders(bench.folder / "orders.csv", data.NOTES)
    bench.run([*PEER, "json", "orders.csv", "orders.jsonl"])
    ours = run(bench, "job", jobs.cdm("orders.jsonl", inputFormat="JSON_FILE", jsonType="JSON_LINES"))
    for name, peer in (("Polars", PEER), ("DuckDB", DUCK)):
        yield Contest(
            "JSON lines to CSV", ours, name, [*peer, "from-json", "orders.jsonl", "out/rows"], 1.5, same_bytes
        )


def packing(bench: Bench) -> Iterator[Contest]:
    data.orders(bench.folder / "orders.csv", data.NOTES, rows=data.ROWS // 2)
    lines = {"path": ["orders.csv"], "column": ["*"], "fieldDelimiter": "|"}
    ours = run(bench, "job", jobs.datax(lines, {"fieldDelimiter": "|", "compress": "gzip"}))
    yield Contest("200 MB to gzip", ours, "pigz", shell("pigz", "< orders.csv > out/rows.gz"), 1, same_when_unpacked)
    bench.run(shell("lbzip2", "orders.csv"))
    ours = run(bench, "job", jobs.cdm("orders.csv.bz2", inputFormat="BINARY_FILE", fromCompression="BZIP2"))
    yield Contest("200 MB from bzip2", ours, "lbzip2", shell("lbzip2", "-d < orders.csv.bz2 > out/rows"), 1, same_bytes)
