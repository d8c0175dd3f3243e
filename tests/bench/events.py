"""The main contests again, on a table of another shape: wider, with nulls, fractions of a second and JSON."""

import shlex
from collections.abc import Iterator
from datetime import date, datetime
from functools import partial
from pathlib import Path

import databases
import jobs
import polars as pl
from common import PEER, execute, outputs, run
from data import NAMES, NOTES, draw, pick
from database_servers import Database
from measure import Bench, Contest

ROWS = 1_000_000
# Each column's type in a job, and in PostgreSQL.
COLUMNS = {
    "id": ("long", "bigint primary key"),
    "session": ("string", "uuid"),
    "user_id": ("long", "integer"),
    "kind": ("string", "varchar(16)"),
    "at": ("date", "timestamp(6)"),
    "due": ("date", "date"),
    "quantity": ("long", "smallint"),
    "price": ("double", "decimal(18,4)"),
    "score": ("double", "double precision"),
    "agent": ("string", "varchar(40)"),
    "url": ("string", "varchar(200)"),
    "payload": ("string", "text"),
}
IN_MYSQL = {"uuid": "char(36)", "timestamp(6)": "datetime(6)"}


def write_events(path: Path, null: str) -> None:
    def sometimes(salt: int, value: pl.Expr) -> pl.Expr:
        return pl.when(draw(salt, 4) > 0).then(value).otherwise(None)

    def digits(salt: int, count: int) -> pl.Expr:
        limit: int = 10**count
        return (pl.col("id").hash(salt) % limit).cast(pl.String).str.zfill(count)

    at = datetime(2024, 1, 1) + pl.duration(seconds=pl.col("id") * 3, microseconds=draw(1, 1_000_000))
    pl.LazyFrame({"id": pl.int_range(ROWS, eager=True)}).select(
        "id",
        session=pl.concat_str((digits(salt, count) for salt, count in enumerate((8, 4, 4, 4, 12))), separator="-"),
        user_id=sometimes(2, draw(3, 5_000_000)),
        kind=pick(4, ["view", "click", "add_to_cart", "purchase"]),
        at=at.dt.strftime("%Y-%m-%d %H:%M:%S%.6f"),
        due=sometimes(5, date(2024, 1, 1) + pl.duration(days=draw(6, 700))),
        quantity=draw(7, 50),
        price=pl.format("{}.{}", draw(8, 5000), digits(9, 4)),
        score=pl.col("id").hash(10) / 2**64 + 0.01,
        agent=sometimes(11, pick(12, NAMES)),
        url=pl.format("https://shop.example.com/catalog/{}/items/{}?from=newsletter", draw(13, 300), digits(14, 9)),
        payload=sometimes(15, pl.format('{{"note":"{}","rank":{}}}', pick(16, NOTES), draw(17, 100))),
    ).sink_csv(path, include_header=False, null_value=null)


def typed(path: str, target: jobs.Job, null: str) -> jobs.Job:
    columns = [{"index": at, "type": kind, "as": name} for at, (name, (kind, _)) in enumerate(COLUMNS.items())]
    return jobs.cdm(path, target, columns=columns, nullValue=null)


def renew(database: Database) -> None:
    spelling = IN_MYSQL if database.kind == "mysql" else {}
    columns = ", ".join(f"{name} {spelling.get(kind, kind)}" for name, (_, kind) in COLUMNS.items())
    database.sql(f"drop table if exists events; drop table if exists consign_loads; create table events ({columns})")
    if database.kind == "postgresql":
        database.sql("checkpoint")


def content(database: Database, _: Path) -> object:
    return database.sql("select count(due), sum(user_id), sum(price), sum(length(payload)), max(at) from events")


def same_values(folder: Path) -> object:
    files = outputs(folder)
    if files[0].suffix == ".parquet":
        rows = pl.read_parquet(files).with_columns(pl.col("due").cast(pl.Datetime("us")))
    else:
        rows = pl.read_csv(files, has_header=False, try_parse_dates=True)
    return rows.hash_rows().sum()


def events(bench: Bench) -> Iterator[Contest]:
    write_events(bench.folder / "events.csv", "")
    ours = run(bench, "job", typed("events.csv", {"outputFormat": "PARQUET_FILE"}, ""))
    theirs = [*PEER, "events", "events.csv", "out/rows.parquet"]
    yield Contest("Events: CSV to Snappy Parquet", ours, "Polars", theirs, 1.5, same_values)
    bench.run([*PEER, "events", "events.csv", "events.parquet"])
    ours = run(bench, "job", jobs.cdm("events.parquet", inputFormat="PARQUET_FILE"))
    theirs = [*PEER, "events", "events.parquet", "out/rows.csv"]
    yield Contest("Events: Parquet to CSV", ours, "Polars", theirs, 2.5, same_values)


def event_tables(bench: Bench) -> Iterator[Contest]:
    # `LOAD DATA` takes the bare word for null.
    write_events(bench.folder / "events.csv", "NULL")

    def load(name: str, job: jobs.Job, database: Database) -> list[str | Path]:
        return list(execute(bench, name, job | {"to": {"link": database.kind, "tableName": "events"}}))

    with databases.both(bench) as (postgresql, mysql):
        to_postgresql, to_mysql = ((partial(content, it), partial(renew, it)) for it in (postgresql, mysql))
        renew(postgresql)
        renew(mysql)
        from_csv = typed("events.csv", {}, "NULL")
        theirs = [*postgresql.client, r"\copy events from events.csv csv null 'NULL'"]
        ours = load("postgresql", from_csv, postgresql)
        yield Contest("Events: CSV into PostgreSQL", ours, r"`psql \copy`", theirs, 1.1, *to_postgresql)
        fields = """fields terminated by ',' optionally enclosed by '"' escaped by ''"""
        theirs = [*mysql.client, f"load data local infile 'events.csv' into table events {fields}"]
        ours = load("mysql", from_csv, mysql)
        into_mysql = Contest("Events: CSV into MySQL", ours, "`LOAD DATA`", theirs, 0.95, *to_mysql)
        yield into_mysql
        yield databases.without_local_files(mysql, into_mysql, 0.8)
        ends = [*mysql.client, "select * from events"], [*postgresql.client, r"\copy events from pstdin null 'NULL'"]
        theirs = ["sh", "-c", " | ".join(map(shlex.join, ends))]
        ours = load("both", {"from": {"link": "mysql", "tableName": "events"}}, postgresql)
        yield Contest("Events: MySQL to PostgreSQL", ours, "The two clients, piped", theirs, 1.2, *to_postgresql)
