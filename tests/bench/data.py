"""Generates the inputs, the same ones on every machine."""

import gzip
import os
from datetime import datetime
from pathlib import Path

import polars as pl

ROWS = 5_000_000
WIDE_COLUMNS = 200
NAMES = ["Ada Okafor", "Li Wei", "Sofia Marin", "Tomás Reyes", "Noor Haddad", "Kenji Mori", "Ivy Brandt"]
NOTES = ["left at the door", "call first, then ring", "gift wrap", "fragile, this side up", "no signature needed"]
QUOTED_NOTES = ['said ""yes"", twice', 'two lines:\n""one"" and ""two""', '""a"",""b"",""c""', "plain, or nearly"]
CHINESE_NOTES = ["放在门口即可", "请先打电话,再按门铃", "礼品包装", "易碎品,此面朝上", "无需本人签收"]


def draw(salt: int, below: int) -> pl.Expr:
    return ((pl.col("id") * (2_654_435_761 + 2 * salt) + salt) % 1_000_000_007) % below


def pick(salt: int, choices: list[str]) -> pl.Expr:
    return draw(salt, len(choices)).replace_strict(range(len(choices)), choices)


def orders(path: Path, notes: list[str], rows: int = ROWS) -> None:
    """A long, a name, an amount, a boolean, a date and a quoted note."""
    pl.LazyFrame({"id": pl.int_range(rows, eager=True)}).select(
        pl.col("id") + 1_000_000,
        name=pick(1, NAMES),
        # No trailing zero, so that a peer that parses and prints the number writes the same digits.
        amount=pl.format("{}.{}{}", draw(2, 100_000), draw(3, 10), draw(4, 9) + 1),
        paid=draw(5, 2) == 1,
        at=(datetime(2024, 1, 1) + pl.duration(seconds=draw(6, 31_000_000))).dt.strftime("%Y-%m-%d %H:%M:%S"),
        note=pl.format('"{} {}"', pick(7, notes), draw(8, 1000)),
    ).sink_csv(path, include_header=False, quote_style="never")


def gbk_orders(path: Path) -> None:
    orders(path, CHINESE_NOTES)
    path.write_bytes(path.read_text().encode("gbk"))


def wide(path: Path) -> None:
    """Longs and short texts in turn."""
    columns = {f"c{n}": pick(n, NAMES) if n % 2 else draw(n, 1_000_000) for n in range(WIDE_COLUMNS)}
    pl.LazyFrame({"id": pl.int_range(ROWS // 25, eager=True)}).select(**columns).sink_csv(path, include_header=False)


def gzip_parts(source: Path, folder: Path, count: int) -> None:
    lines = source.read_bytes().splitlines(keepends=True)
    folder.mkdir(parents=True)
    for part in range(count):
        share = lines[len(lines) * part // count : len(lines) * (part + 1) // count]
        (folder / f"{part}.csv.gz").write_bytes(gzip.compress(b"".join(share), compresslevel=6))


def random_files(folder: Path, count: int, size: int) -> None:
    """At most 1,000 to a folder once there are many."""
    block = os.urandom(min(size, 1 << 20))
    for number in range(count):
        path = folder / (f"{number // 1000}/{number}.bin" if count > 2000 else f"{number}.bin")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.write(number.to_bytes(4) + block[4:])
            for _ in range(size // len(block) - 1):
                file.write(block)
