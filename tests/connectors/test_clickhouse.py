"""ClickHouse's types, engines and views, and DataX's plugins."""

import math
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow.parquet
import pytest
from connector_servers import HOST, PASSWORD
from stores import CLEARS, TABLE, datax, datax_csv, deliver, export, exported, load, load_json, only
from verifying import Job

both = only("clickhouse", "clickhouse18")
current = only("clickhouse")
UUID = "01234567-89ab-cdef-0123-456789abcdef"
# A type, a value in SQL, and the value in JSON lines at +08:00.
OLD_TYPES = [
    *((f"Int{bits}", str(-(2 ** (bits - 1))), -(2 ** (bits - 1))) for bits in (8, 16, 32, 64)),
    *((f"UInt{bits}", str(2**bits - 1), 2**bits - 1) for bits in (8, 16, 32, 64)),
    ("Float32", "0.1", "0.1"),
    ("Float64", "-2.5", "-2.5"),
    ("Decimal(9, 2)", "-1.25", "-1.25"),
    ("Decimal(38, 10)", "1234567890123456789012345678.0123456789", "1234567890123456789012345678.0123456789"),
    ("String", r"'订单\t\\\n\0\''", "订单\t\\\n\0'"),
    ("FixedString(4)", "'ab'", "ab"),
    ("Date", "'2024-02-29'", "2024-02-29"),
    ("DateTime", "'2024-03-01 01:15:00'", "2024-03-01 09:15:00"),
    ("Enum8('a' = -1, 'b, c' = 2)", "'b, c'", "b, c"),
    ("Enum16('a' = 300)", "'a'", "a"),
    ("UUID", f"'{UUID}'", UUID),
    ("Nullable(Int32)", "NULL", None),
    ("Array(Nullable(String))", "['a',NULL]", ["a", None]),
    ("Array(Array(UInt8))", "[[1],[]]", [[1], []]),
    ("Tuple(UInt8, String)", "(1,'a')", [1, "a"]),
]
NEW_TYPES = [
    ("Int128", str(-(2**127)), -(2**127)),
    ("UInt256", str(2**256 - 1), 2**256 - 1),
    ("Decimal(76, 1)", f"{'9' * 75}.5", f"{'9' * 75}.5"),
    ("Bool", "true", True),
    ("Date32", "'1900-01-01'", "1900-01-01"),
    ("DateTime64(9, 'UTC')", "'1969-12-31 01:15:00.123456789'", "1969-12-31 09:15:00.123456789"),
    ("LowCardinality(Nullable(String))", "'a'", "a"),
    ("IPv4", "'192.0.2.1'", "192.0.2.1"),
    ("IPv6", "'2001:db8::1'", "2001:db8::1"),
    ("Map(String, Array(UInt8))", "{'k':[1]}", {"k": [1]}),
    ("Tuple(n UInt8, s String)", "(1,'a')", {"n": 1, "s": "a"}),
    ("Point", "(1.5,2.5)", ["1.5", "2.5"]),
    ("JSON", """'{"k":"v"}'""", {"k": "v"}),
]
# A type, a value that it holds, and values that the server would change in silence.
UNFIT = [
    ("UInt8", 255, [256, -1, 1.5, None, "x"]),
    ("Int64", 1, [2**63]),
    ("Decimal(5, 1)", 1.5, [10_000]),
    ("Float32", 0.5, [1e39]),
    ("Date", "2024-03-01", ["1900-01-01", "2200-01-01", "2024-02-30"]),
    ("DateTime", "2024-03-01 00:00:00", ["1969-01-01 00:00:00", "2107-01-01 00:00:00"]),
    ("Enum8('a' = 1)", "a", ["b"]),
    ("FixedString(2)", "ab", ["abc"]),
    ("UUID", UUID, ["0123"]),
    ("Array(UInt8)", [1], [[256], [None]]),
]


def create(store, types):
    columns = ", ".join(f"c{at} {name}" for at, (name, *_) in enumerate(types))
    store.sql(f"create table orders ({columns}) engine = MergeTree() order by tuple()")


@pytest.mark.parametrize(
    ("store", "types"),
    [("clickhouse", OLD_TYPES + NEW_TYPES), ("clickhouse18", OLD_TYPES)],
    indirect=["store"],
    ids=["clickhouse", "clickhouse18"],
)
def test_each_type_is_read_and_written(tmp_path, store, types):
    create(store, types)
    store.sql("insert into orders values", f"({', '.join(sql for _, sql, _ in types)})".encode())
    stored = store.sql("select * from orders")
    export(tmp_path, store).run("--verify")
    assert exported(tmp_path) == [{f"c{at}": shown for at, (*_, shown) in enumerate(types)}]
    store.sql("truncate table orders")
    source = {"inputDirectory": "out", "inputFormat": "JSON_FILE", "jsonType": "JSON_LINES"}
    Job(tmp_path, {"from": source, "to": TABLE}, {"store": store}).run("--verify")
    assert store.sql("select * from orders") == stored


@both
def test_a_value_that_does_not_fit_is_rejected(tmp_path, store):
    create(store, UNFIT)
    good = {f"c{at}": value for at, (_, value, _) in enumerate(UNFIT)}
    bad = [good | {f"c{at}": value} for at, (*_, values) in enumerate(UNFIT) for value in values]
    load_json(tmp_path, store, [good, *bad], len(bad)).run("--rejects", "rejects.jsonl")
    assert store.sql("select count() from orders") == [("1",)]
    assert len((tmp_path / "rejects.jsonl").read_text().splitlines()) == len(bad)


@current
def test_arrays_maps_and_tuples_are_themselves_in_parquet(tmp_path, store):
    types = ["Array(Nullable(UInt64))", "Map(UInt8, Array(Float64))", "Tuple(d Date, n Decimal(30, 2), t DateTime)"]
    create(store, [(name,) for name in [*types, "Tuple(UInt8, String)"]])
    values = f"[{2**64 - 1}, NULL], {{7: [-inf, 0.1]}}, ('2024-02-29', {'9' * 28}.01, 60), (1, 'a')"
    store.sql(f"insert into orders values ({values})")
    to = {"outputDirectory": "out", "outputFormat": "PARQUET_FILE"}
    job = Job(tmp_path, {"from": TABLE, "to": to}, {"store": store})
    job.run("--verify")
    job.verify()
    assert pyarrow.parquet.read_table(tmp_path / "out").to_pylist() == [
        {
            "c0": [2**64 - 1, None],
            "c1": [(7, [-math.inf, 0.1])],
            "c2": {"d": date(2024, 2, 29), "n": Decimal(f"{'9' * 28}.01"), "t": datetime.fromtimestamp(60, UTC)},
            "c3": '[1,"a"]',
        }
    ]


@both
def test_rows_are_not_cleared_by_the_days_of_another_zone(tmp_path, store):
    store.sql("create table orders (at DateTime('UTC')) engine = MergeTree() order by at")
    store.sql("insert into orders values ('2024-03-01 18:00:00')")
    (tmp_path / "in.csv").write_text("at\n2024-03-01 02:00:00\n")
    to = TABLE | {"beforeImportType": "whereClause", "whereClause": "toDate(at) = '2024-03-01'"}
    job = Job(tmp_path, {"from": {"inputDirectory": "in.csv", "firstRowAsHeader": True}, "to": to}, {"store": store})
    assert "Set the job's zone to UTC" in job.run(exit=1).stderr
    assert store.sql("select at from orders") == [("2024-03-01 18:00:00",)]
    job.run("--timezone=+00:00")
    assert store.sql("select at from orders") == [("2024-03-01 02:00:00",)]


@current
def test_the_last_version_stays_in_a_table_with_a_view(tmp_path, store):
    store.create(engine="ReplacingMergeTree order by id")
    store.sql("create materialized view ids engine = Null as select id from orders")
    deliver(tmp_path, *((number % 1000, number) for number in range(2_500_000)))
    load(tmp_path, store).run()
    assert store.sql("select min(toInt32(name)) from orders final") == [("2499000",)]


@current
def test_a_view_that_cannot_take_the_rows_leaves_the_table_as_it_was(tmp_path, store):
    store.create()
    store.sql("create materialized view numbers engine = Log as select toInt32(name) as number from orders")
    deliver(tmp_path, (1, "1"), (2, "x"))
    assert "its view numbers" in load(tmp_path, store).run(exit=5).stderr
    assert store.rows() == []


@current
def test_a_view_that_fails_at_the_commit_is_no_success(tmp_path, store):
    store.create()
    store.sql("create table names (name String, constraint short check length(name) < 2) engine = Log")
    store.sql("create materialized view copies to names as select name from orders")
    deliver(tmp_path, (1, "long"))
    assert "may hold a part of this load" in load(tmp_path, store).run(exit=5).stderr


@current
def test_a_failed_commit_says_that_statements_have_run(tmp_path, store):
    store.create((1, "old"))
    deliver(tmp_path, (2, "new"))
    connection = [{"jdbcUrl": f"jdbc:clickhouse://{HOST}:{store.port}/{store.name}", "table": ["orders"]}]
    writer = {"username": "etl", "password": PASSWORD, "column": ["id", "name"], "connection": connection}
    writer["preSql"] = ["alter table orders delete where id = 1", "insert into missing values (1)"]
    said = datax(tmp_path, datax_csv(), ("clickhousewriter", writer)).run(exit=1).stderr
    assert "the statements that cannot be rolled back have run" in said


@both
def test_an_error_after_status_200_publishes_nothing(tmp_path, store):
    # The server has sent several MB by the time it fails.
    failing = "select toString(range(100)) as pad, throwIf(number = 70000) as fails from system.numbers"
    store.sql(f"create view orders as {failing}")
    assert "throwIf" in export(tmp_path, store).run(exit=4).stderr
    assert exported(tmp_path) == []


@both
def test_a_materialized_view_gets_each_row_once(tmp_path, store):
    store.create()
    store.sql("create materialized view seen engine = Memory as select id, name from orders")
    deliver(tmp_path, (1, "a"), ("x", "bad"))
    job = load(tmp_path, store)
    job.run(exit=4)
    deliver(tmp_path, (1, "a"), (2, "b"))
    job.run("--dry-run")
    plan = job.consign("compile", job.file, "--bizdate", "20240301", "-o", "plan.json")
    assert "not atomic" in plan.stdout + plan.stderr
    job.run()
    job.run(exit=6)
    assert store.rows() == store.rows("seen") == [(1, "a"), (2, "b")]


@both
def test_a_view_that_would_keep_the_cleared_rows_stops_the_load(tmp_path, store):
    store.create()
    store.sql("create table kept (id Int64, name String) engine = Log")
    store.sql("create materialized view copies to kept as select id, name from orders")
    deliver(tmp_path, (1, "a"))
    job = load(tmp_path, store, CLEARS)
    job.run()
    assert "uncleared-view" in job.run(exit=1).stderr
    connection = [{"jdbcUrl": f"jdbc:clickhouse://{HOST}:{store.port}/{store.name}", "table": ["orders"]}]
    writer = {"username": "etl", "password": PASSWORD, "column": ["id", "name"], "connection": connection}
    for removal in (
        "truncate table orders",
        "alter table orders delete where id = 1",
        "alter table orders drop partition 1",
    ):
        job = datax(tmp_path, datax_csv(), ("clickhousewriter", writer | {"preSql": [removal]}))
        assert ".kept too" in job.run(exit=1).stderr
    for in_vain in ("truncate table copies", "alter table kept delete where id = 7"):
        job = datax(
            tmp_path, datax_csv(), ("clickhousewriter", writer | {"preSql": [in_vain, "truncate table orders"]})
        )
        assert ".kept too" in job.run(exit=1).stderr
    writer["preSql"] = ["truncate table kept", "truncate table orders"]
    datax(tmp_path, datax_csv(), ("clickhousewriter", writer)).run()
    assert store.rows() == store.rows("kept") == [(1, "a")]


@current
def test_a_view_into_a_table_of_the_same_name_elsewhere_is_not_cleared(tmp_path, store):
    store.create((1, "a"))
    store.sql(f"create database {store.name}_totals")
    store.create(table=f"{store.name}_totals.orders")
    store.sql(f"create materialized view copies to {store.name}_totals.orders as select id, name from orders")
    deliver(tmp_path, (1, "a"))
    assert "uncleared-view" in load(tmp_path, store, CLEARS).run(exit=1).stderr


@current
@pytest.mark.parametrize("engine", ["MergeTree partition by id order by id", "Log", "Memory"])
def test_a_replacement_leaves_no_old_partition(tmp_path, store, engine):
    store.create((1, "old"), (2, "old"), engine=engine)
    deliver(tmp_path, (2, "b"), (3, "c"))
    load(tmp_path, store, CLEARS).run()
    assert store.rows() == [(2, "b"), (3, "c")]


@current
def test_constraints_reject_rows_and_defaults_fill_columns(tmp_path, store):
    store.sql("""create table orders (id Int64, name String, twice Int64 materialized id * 2,
        note String default 'none', constraint positive check id > 0) order by id""")
    deliver(tmp_path, (1, "a"), (-1, "bad"))
    load(tmp_path, store, rejects=1).run()
    assert store.sql("select id, twice, note from orders") == [("1", "2", "none")]


@both
def test_pre_sql_waits_for_the_commit_and_post_sql_follows_it(tmp_path, store):
    store.create((1, "old"))
    store.create(table="copy")
    writer = {
        "username": "etl",
        "password": PASSWORD,
        "column": ["id", "name"],
        "connection": [{"jdbcUrl": f"jdbc:clickhouse://{HOST}:{store.port}/{store.name}", "table": ["orders"]}],
        "preSql": ["truncate table @table"],
        "postSql": ["insert into copy select * from @table"],
    }
    job = datax(tmp_path, datax_csv(), ("clickhousewriter", writer))
    deliver(tmp_path, ("x", "bad"))
    job.run(exit=4)
    assert (store.rows(), store.rows("copy")) == ([(1, "old")], [])
    deliver(tmp_path, (2, "b"))
    job.run()
    assert store.rows() == store.rows("copy") == [(2, "b")]


@current
def test_a_type_with_no_text_is_refused(tmp_path, store):
    create(store, [("AggregateFunction(sum, UInt8)",)])
    assert "Leave it out, or cast it" in export(tmp_path, store).run(exit=1).stderr


@current
def test_there_are_no_upserts(tmp_path, store):
    store.create((1, "old"))
    deliver(tmp_path, (1, "a"))
    load(tmp_path, store, {"onConflict": "update", "key": ["id"]}).run(exit=1)
    assert store.rows() == [(1, "old")]


@both
def test_datax_reads_a_query(tmp_path, store):
    store.create((1, "a"), (2, "b"))
    url = f"jdbc:clickhouse://{HOST}:{store.port}/{store.name}"
    connection = {"jdbcUrl": [url], "querySql": ["select sum(id), max(name) from orders"]}
    reader = {"username": "etl", "password": PASSWORD, "connection": [connection]}
    assert datax(tmp_path, ("clickhousereader", reader), ("streamwriter", {"print": True})).run().stdout == "3\tb\n"
