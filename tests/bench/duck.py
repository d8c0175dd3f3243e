"""The same conversions in DuckDB: duck.py TASK INPUT OUTPUT."""

import sys

import duckdb

COLUMNS = "{id: 'bigint', name: 'text', amount: 'double', paid: 'boolean', 'at': 'timestamp', note: 'text'}"


def main(task: str, source: str, target: str) -> None:
    rows = f"read_csv('{source}', header = false, auto_detect = false, columns = {COLUMNS})"
    query, options = {
        "snappy": (f"from {rows}", "format parquet, compression snappy"),
        "days": (f'select *, "at"::date as day from {rows}', "format parquet, compression snappy, partition_by day"),
        "from-json": (f"from read_ndjson('{source}', columns = {COLUMNS})", "format csv, header false"),
    }[task]
    duckdb.execute(f"copy ({query}) to '{target}' ({options})")


if __name__ == "__main__":
    main(*sys.argv[1:])
