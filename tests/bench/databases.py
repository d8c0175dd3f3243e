"""Loads and exports, against each database's own client."""

import json
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import data
import database_servers
import delay
import jobs
import polars as pl
from common import execute, outputs
from database_servers import Database
from measure import Bench, Command, Contest

NAMES = {"postgresql": "PostgreSQL", "mysql": "MySQL"}
ALL = "select * from orders"
ROWS = 1_000_000


@contextmanager
def both(bench: Bench) -> Iterator[tuple[Database, Database]]:
    with database_servers.postgresql() as postgresql, database_servers.mysql() as mysql:
        name_sources(bench, postgresql, mysql)
        for database in (postgresql, mysql):
            renew(database)
        yield postgresql, mysql


def name_sources(bench: Bench, *servers: Database) -> None:
    sources = {database.kind: database.data_source() for database in servers}
    (bench.folder / "datasources.yaml").write_text(json.dumps({"datasources": sources}))


def renew(database: Database) -> None:
    time = "timestamp" if database.kind == "postgresql" else "datetime"
    database.sql(f"""drop table if exists orders; drop table if exists consign_loads;
        create table orders (id bigint primary key, name varchar(40), amount decimal(12,2) check (amount >= 0),
        paid boolean, at {time}, note varchar(80))""")
    if database.kind == "postgresql":
        database.sql("checkpoint")


def content(database: Database, _: Path) -> object:
    return database.sql("select count(*), sum(id), sum(amount), sum(length(note)), max(at) from orders where paid")


def same_lines(folder: Path) -> object:
    """The clients spell booleans in their own ways."""
    rows = pl.scan_csv(outputs(folder), has_header=False, separator="\t", quote_char=None, infer_schema=False)
    return rows.select(pl.nth(0, 1, 2, 4, 5)).collect().hash_rows().sum()


def load(bench: Bench, database: Database, file: str, rejects: int = 0) -> Command:
    job = jobs.typed(file, {}) | {"to": {"link": database.kind, "tableName": "orders"}}
    return execute(bench, Path(file).stem, job | {"settings": {"maxErrorRecords": rejects}})


def export(bench: Bench, database: Database, to: jobs.Job | None = None) -> Command:
    target = to or {"outputDirectory": "out", "fieldSeparator": "\t"}
    return execute(bench, "export", {"from": {"link": database.kind, "tableName": "orders"}, "to": target})


def client_load(database: Database) -> Command:
    if database.kind == "postgresql":
        return [*database.client, r"\copy orders from orders.csv csv"]
    fields = """fields terminated by ',' optionally enclosed by '"' (id, name, amount, @paid, at, note)"""
    return [
        *database.client,
        f"load data local infile 'orders.csv' into table orders {fields} set paid = @paid = 'true'",
    ]


def client_export(database: Database) -> str:
    return shlex.join([*database.client, r"\copy orders to stdout" if database.kind == "postgresql" else ALL])


def spoil(source: Path, target: Path, how: str) -> None:
    """Adds one row in a hundred, at uneven distances, that only the server can refuse."""
    with source.open() as lines, target.open("w") as out:
        for number, line in enumerate(lines):
            out.write(line)
            if hash((number,)) % 100 == 0:
                key, name, rest = line.split(",", 2)
                out.write(f"{int(key) - number // 2},{name},{rest}" if how == "key" else f"-{key},{name},-{rest}")


def without_local_files(mysql: Database, contest: Contest, target: float) -> Contest:
    """The same contest, in which the server refuses Consign's `LOAD DATA LOCAL`, as it does by default."""

    def switch(is_ours: bool) -> None:
        mysql.sql(f"set global local_infile = {int(not is_ours)}")

    return replace(contest, name="The same with `local_infile` off", target=target, switch=switch)


def loads(bench: Bench, postgresql: Database, mysql: Database, targets: list[float]) -> Iterator[Contest]:
    """The four plain loads, which leave both tables full."""
    to_postgresql, to_mysql = ((partial(content, it), partial(renew, it)) for it in (postgresql, mysql))
    ours = load(bench, postgresql, "orders.csv")
    yield Contest("CSV into PostgreSQL", ours, r"`psql \copy`", client_load(postgresql), targets[0], *to_postgresql)
    ours, theirs = load(bench, mysql, "orders.csv"), client_load(mysql)
    into_mysql = Contest("CSV into MySQL", ours, "`LOAD DATA`", theirs, targets[1], *to_mysql)
    yield into_mysql
    yield without_local_files(mysql, into_mysql, targets[2])
    pipe = f"{client_export(mysql)} | " + shlex.join([*postgresql.client, r"\copy orders from pstdin"])
    ours, theirs = export(bench, mysql, {"link": "postgresql", "tableName": "orders"}), ["sh", "-c", pipe]
    yield Contest("MySQL to PostgreSQL", ours, "The two clients, piped", theirs, targets[3], *to_postgresql)


def databases(bench: Bench) -> Iterator[Contest]:
    data.orders(bench.folder / "orders.csv", data.NOTES, rows=ROWS)
    for how in ("key", "check"):
        spoil(bench.folder / "orders.csv", bench.folder / f"{how}.csv", how)
    with both(bench) as (postgresql, mysql):
        yield from loads(bench, postgresql, mysql, [1.1, 0.95, 0.8, 1.2])
        for database, reader in ((postgresql, r"psql \copy"), (mysql, "mysql")):
            name, clean = NAMES[database.kind], load(bench, database, "orders.csv")
            same, empty = partial(content, database), partial(renew, database)
            theirs = ["sh", "-c", f"{client_export(database)} > out/rows"]
            yield Contest(f"{name} to text", export(bench, database), f"`{reader}`", theirs, 0.9, same_lines)
            for how, cause, target in (("key", "a duplicate key", 0.5), ("check", "a check", 0.2)):
                ours, title = load(bench, database, f"{how}.csv", ROWS), f"CSV into {name}, 1% rejected for {cause}"
                yield Contest(title, ours, "The clean load", clean, target, same, empty)


def distant_databases(bench: Bench) -> Iterator[Contest]:
    data.orders(bench.folder / "orders.csv", data.NOTES, rows=ROWS)
    with both(bench) as near, ExitStack() as stack:
        far = [it.at(stack.enter_context(delay.distant(it.port, one_way=0.01))) for it in near]
        name_sources(bench, *far)
        yield from loads(bench, far[0], far[1], [0.8] * 4)


def database_scaling(bench: Bench) -> Iterator[str]:
    rows: dict[str, list[str]] = {}

    def measure(name: str, command: Command) -> None:
        usage = bench.run(command, memory=True)
        rows.setdefault(name, []).append(f"{usage.seconds:.2f} s, {usage.peak_mib:.0f} MiB")

    for times in (1, 10):
        with both(bench) as (postgresql, mysql):
            data.orders(bench.folder / "orders.csv", data.NOTES, rows=times * data.ROWS)
            for database in (postgresql, mysql):
                measure(f"CSV into {NAMES[database.kind]}", load(bench, database, "orders.csv"))
                measure(f"{NAMES[database.kind]} to text", export(bench, database))
                renew(postgresql)
            measure("MySQL to PostgreSQL", export(bench, mysql, {"link": "postgresql", "tableName": "orders"}))
    yield from (f"| Executor: {name} | {' | '.join(cells)} |" for name, cells in rows.items())
