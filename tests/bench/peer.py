"""The same conversions in Polars' streaming engine: peer.py TASK INPUT OUTPUT."""

import sys
from pathlib import Path

import polars as pl

DATE = "%Y-%m-%d %H:%M:%S"
TYPES = [pl.Int64(), pl.String(), pl.Float64(), pl.Boolean(), pl.String(), pl.String()]
SCHEMA = pl.Schema(zip(["id", "name", "amount", "paid", "at", "note"], TYPES, strict=True))


def scan(source: str | bytes) -> pl.LazyFrame:
    """An explicit format with no cache is more than twice as fast as a date in the schema."""
    rows = pl.scan_csv(source, has_header=False, schema=SCHEMA)
    return rows.with_columns(pl.col("at").str.to_datetime(DATE, cache=False))


def to_text(rows: pl.LazyFrame, target: str) -> None:
    rows.sink_csv(target, include_header=False, separator="\t", quote_style="never", datetime_format=DATE)


def events(source: str, target: str) -> None:
    if source.endswith(".parquet"):
        pl.scan_parquet(source).sink_csv(target, include_header=False, datetime_format=f"{DATE}%.f")
        return
    names = ["id", "session", "user_id", "kind", "at", "due", "quantity", "price", "score", "agent", "url", "payload"]
    numbers = {"id": pl.Int64, "user_id": pl.Int64, "quantity": pl.Int64, "price": pl.Float64, "score": pl.Float64}
    rows = pl.scan_csv(source, has_header=False, schema={name: numbers.get(name, pl.String) for name in names})
    at, due = pl.col("at").str.to_datetime(f"{DATE}%.6f", cache=False), pl.col("due").str.to_date("%F", cache=False)
    rows.with_columns(at, due).sink_parquet(target, compression="snappy")


def main(task: str, source: str, target: str) -> None:
    if task == "snappy":
        scan(source).sink_parquet(target, compression="snappy")
    elif task == "events":
        events(source, target)
    elif task == "from-json":
        pl.scan_ndjson(source, schema=SCHEMA).sink_csv(target, include_header=False)
    elif task == "text":
        to_text(scan(source), target)
    elif task == "gbk":
        # Polars scans only UTF-8.
        to_text(scan(Path(source).read_text(encoding="gbk").encode()), target)
    elif task == "wide":
        to_text(pl.scan_csv(source, has_header=False), target)
    elif task == "json":
        scan(source).sink_ndjson(target)
    elif task == "csv":
        rows = pl.scan_parquet(source) if source.endswith(".parquet") else scan(source)
        rows.sink_csv(target, include_header=False, datetime_format=DATE)
    else:
        scan(source).sink_parquet(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
