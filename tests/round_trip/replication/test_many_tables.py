"""One job for many tables, and the tables that Consign creates."""

import json
import shlex
import shutil
import sqlite3
from pathlib import Path

import pytest
from ends import CLEARS, CREATES, ENGINES, UPSERTS, Replication
from verifying import Job

COUNTERS = {"postgresql": "serial", "mysql": "integer auto_increment", "sqlite": "integer"}
# The constraint has a line of its own, since MySQL ignores `references` after a column.
FAMILY = """create table users (id integer primary key, name varchar(9));
    create table orders (id integer primary key, buyer integer, foreign key (buyer) references users (id))"""


def stock(shop):
    shop.sql(f"{FAMILY}; insert into users values (1, 'ash'), (2, 'elm'); insert into orders values (1, 1), (2, 2)")


@pytest.fixture
def lite(ends):
    """A stocked shop and an empty mart, for what is the same on every engine."""
    shop, mart = ends("sqlite", "sqlite")
    stock(shop)
    return shop, mart


@pytest.mark.parametrize("engine", ENGINES)
def test_wildcards_take_base_tables_and_a_name_takes_a_view(tmp_path, ends, engine):
    shop, mart = ends(engine, "sqlite")
    stock(shop)
    shop.sql("""create table tmp_1 (id integer); create table consign_loads (id integer);
        create view named as select * from users; create view unnamed as select * from users""")
    job = Replication(tmp_path, shop, mart, CLEARS, ["*", "!tmp_*", "named"])
    job.run()
    job.run("--verify")
    assert mart.tables() == ["named", "orders", "users"]
    assert all(mart.rows(table) == shop.rows(table) for table in mart.tables())
    mart.sql("delete from orders where id = 1")
    verdicts = job.verify(missing=1)["members"]
    assert [table for table in verdicts if not verdicts[table]["agree"]] == ["orders"]


def test_the_rows_of_a_partition_are_copied_once(tmp_path, ends):
    shop, mart = ends("postgresql", "sqlite")
    shop.sql("""create table orders (id integer) partition by range (id);
        create table orders_1 partition of orders default; insert into orders values (1)""")
    Replication(tmp_path, shop, mart, CLEARS).run()
    assert (mart.tables(), mart.rows()) == (["orders"], [("1",)])


def test_a_table_has_settings_of_its_own(tmp_path, lite):
    shop, mart = lite
    overrides = {"orders": {"from": {"whereClause": "id = 2"}, "to": {"tableName": "sales"}}}
    Replication(tmp_path, shop, mart, {**CLEARS, "tableName": "ods_${table}"}, overrides=overrides).run()
    assert mart.tables() == ["ods_users", "sales"]
    assert (mart.rows("sales"), mart.rows("ods_users")) == ([("2", "2")], shop.rows("users"))


@pytest.mark.parametrize(
    ("keys", "exit", "said"),
    [
        ({"to": {**CLEARS, "tableName": "one"}}, 1, "users"),
        ({"to": CLEARS, "overrides": {"order": {"from": {"whereClause": "id = 2"}}}}, 1, "did you mean `orders`"),
        ({"to": CLEARS, "tables": ["users", "order"]}, 3, "did you mean `orders`"),
        ({"to": CLEARS, "tables": ["x*"]}, 3, "no table"),
    ],
    ids=["one destination", "misspelt settings", "misspelt name", "no match"],
)
def test_a_wrong_list_of_tables_loads_none(tmp_path, lite, keys, exit, said):
    shop, mart = lite
    assert said in Replication(tmp_path, shop, mart, **keys).run(exit=exit).stderr
    assert mart.tables() == []


def test_a_failed_table_holds_up_no_other_and_is_retried_alone(tmp_path, lite):
    shop, mart = lite
    mart.sql("create table orders (id integer check (id < 2), buyer integer)")
    job = Replication(tmp_path, shop, mart, CLEARS)
    said = job.run("--report", "r.json", exit=4).stderr
    assert (mart.rows("orders"), mart.rows("users")) == ([], shop.rows("users"))
    assert [json.loads((tmp_path / f"r.{table}.json").read_text())["exit"] for table in mart.tables()] == [4, 0]
    mart.sql("drop table orders; delete from users")
    (retry,) = (line for line in said.splitlines() if "--table orders" in line)
    words = shlex.split(retry)
    job.consign(*words[words.index("run") :])
    assert (mart.rows("orders"), mart.rows("users")) == (shop.rows("orders"), [])


def test_each_table_gets_a_manifest(tmp_path, lite):
    shop, mart = lite
    job = Replication(tmp_path, shop, mart, CLEARS)
    job.consign("compile", job.file, "-o", "plans/")
    assert sorted(path.name for path in (tmp_path / "plans").iterdir()) == [".index", "orders.json", "users.json"]
    assert mart.tables() == []
    job.consign("execute", "plans/")
    job.verify()


def test_each_date_of_each_table_gets_a_manifest(tmp_path, lite):
    job = Replication(tmp_path, *lite, {"outputDirectory": "out/${table}/${bizdate}"})
    job.consign("compile", job.file, "--bizdate", "20240301..20240302", "-o", "plans/")
    pairs = [(day, table) for day in ("20240301", "20240302") for table in ("orders", "users")]
    assert sorted(path.stem for path in (tmp_path / "plans").glob("*.json")) == [".".join(pair) for pair in pairs]
    job.consign("execute", "plans/")
    assert all(job.loaded(f"{table}/{day}") == lite[0].rows(table) for day, table in pairs)


@pytest.mark.parametrize("engine", ENGINES)
def test_parents_are_loaded_first_and_never_cleared(tmp_path, ends, engine):
    shop, mart = ends("sqlite", engine)
    stock(shop)
    mart.sql(FAMILY)
    job = Replication(tmp_path, shop, mart, UPSERTS)
    # By name, and one at a time, `orders` would come first.
    job.run("--jobs=1")
    job.verify("--whole")
    assert "onConflict: update" in Replication(tmp_path, shop, mart, CLEARS).run(exit=1).stderr
    assert mart.rows("orders") == shop.rows("orders")


@pytest.mark.parametrize("destination", ENGINES)
@pytest.mark.parametrize("source", ENGINES)
def test_a_created_table_has_the_keys_indexes_defaults_and_counter(tmp_path, ends, source, destination):
    shop, mart = ends(source, destination)
    shop.sql(f"""create table users (id {COUNTERS[source]} primary key {"autoincrement" * (source == "sqlite")},
            mail varchar(20) not null unique, kind varchar(9) default 'new', score integer default 7,
            joined {shop.time_type} default current_timestamp);
        create index by_kind on users (kind);
        insert into users values (1, 'ash', 'old', 1, null), (40, 'elm', null, 2, '2024-03-01 09:00:00')""")
    # An upsert needs the key, and the job names none.
    job = Replication(tmp_path, shop, mart, UPSERTS)
    job.run()
    shop.sql("update users set score = 3")
    job.run()
    assert mart.rows("users") == shop.rows("users")
    assert mart.indexes("users") == {"mail": True, "kind": False}
    mart.sql("insert into users (mail) values ('oak')")
    assert mart.sql("select kind, score from users where id > 40 and joined is not null") == [("new", "7")]
    for refused in ("(1, 'fir')", "(98, 'ash')", "(99, null)"):
        with pytest.raises((AssertionError, sqlite3.IntegrityError), match="(?i)unique|duplicate|null"):
            mart.sql(f"insert into users (id, mail) values {refused}")


def test_created_types_hold_every_value_of_the_source(tmp_path, ends):
    shop, mart = ends("mysql", "postgresql")
    shop.sql("""create table orders (id bigint unsigned primary key, state enum('new') comment 'Set by the till',
        spent time); insert into orders values (18446744073709551615, 'new', '26:15:00')""")
    job = Replication(tmp_path, shop, mart, CLEARS)
    job.run()
    shop.sql("alter table orders modify state enum('new', 'cancelled'); update orders set state = 'cancelled'")
    job.run()
    assert mart.rows() == [("18446744073709551615", "cancelled", "26:15:00")]
    assert mart.sql("select col_description('orders'::regclass, 2)") == [("Set by the till",)]


@pytest.mark.parametrize("engine", ENGINES)
def test_columns_come_and_go(tmp_path, ends, engine):
    shop, mart = ends("sqlite", engine)
    shop.sql("create table users (id integer primary key); insert into users values (1)")

    def run(*flags, exit=0, **to):
        return Replication(tmp_path, shop, mart, {**UPSERTS, **to}).run(*flags, exit=exit).stderr

    run()
    shop.sql("alter table users add age integer; update users set age = 7")
    assert "age" in run(onNewColumn="fail", exit=1)
    assert "age" in run(tablePreparation="DO_NOTHING", exit=1)
    run(onNewColumn="ignore")
    assert mart.rows("users") == [("1",)]
    run()
    assert mart.rows("users") == [("1", "7")]
    shop.sql("alter table users drop age; insert into users values (2)")
    assert "lost-column" in run(exit=1)
    assert mart.rows("users") == [("1", "7")]
    run("--allow", "lost-column")
    assert mart.rows("users") == [("1", "7"), ("2", "")]


def test_a_column_that_would_round_the_source_is_a_stop(tmp_path, ends):
    shop, mart = ends("postgresql", "mysql")
    shop.sql("create table orders (id integer primary key, amount decimal(9,2))")
    job = Replication(tmp_path, shop, mart, UPSERTS)
    shop.sql("insert into orders values (1, 1.25)")
    job.run()
    shop.sql("alter table orders alter amount type decimal(12,4); update orders set amount = 1.2345")
    assert "lost-column" in job.run(exit=1).stderr


@pytest.mark.parametrize(("kind", "whole"), [("timestamp", "2024-03-01 08:30:00"), ("time", "08:30:00")])
def test_a_column_that_would_cut_a_fraction_of_a_second_rejects_the_row(tmp_path, ends, kind, whole):
    shop, mart = ends("postgresql", "mysql")
    shop.sql(f"create table orders (id integer primary key, at {kind}(0)); insert into orders values (1, '{whole}')")
    job = Replication(tmp_path, shop, mart, UPSERTS)
    job.run()
    shop.sql(f"alter table orders alter at type {kind}(3)")
    job.run()
    shop.sql(f"insert into orders values (2, '{whole}.25')")
    assert "lost-column" in job.run(exit=4).stderr
    assert mart.rows("orders") == [("1", whole)]
    job.run("--allow", "lost-column")
    assert mart.rows("orders") == [("1", whole), ("2", whole)]


def test_a_lost_column_with_a_default_is_no_stop(tmp_path, lite):
    shop, mart = lite
    mart.sql("create table users (id integer primary key, name text, age integer default 7)")
    Replication(tmp_path, shop, mart, CLEARS, ["users"]).run()
    assert mart.rows("users") == [("1", "ash", "7"), ("2", "elm", "7")]


@pytest.mark.parametrize("engine", ENGINES)
def test_ddl_prints_statements_that_make_the_tables(tmp_path, ends, engine):
    shop, mart = ends("sqlite", engine)
    stock(shop)
    job = Replication(tmp_path, shop, mart, CREATES)
    statements = job.consign("ddl", job.file).stdout
    assert mart.tables() == []
    mart.sql(statements)
    job = Replication(tmp_path, shop, mart, {"link": "mart", "onConflict": "update"})
    job.run()
    job.verify("--whole")


@pytest.mark.parametrize(("written", "stored"), [("CSV", "TEXTFILE"), ("PARQUET", "PARQUET"), ("ORC", "ORC")])
def test_ddl_for_folders_is_hives(tmp_path, lite, written, stored):
    job = Replication(tmp_path, *lite, {"outputDirectory": "out/${table}", "outputFormat": f"{written}_FILE"})
    statements = job.consign("ddl", job.file).stdout
    assert statements.count("CREATE EXTERNAL TABLE") == statements.count(f"STORED AS {stored}") == 2
    assert not (tmp_path / "out").exists()


def test_init_writes_a_job_for_a_whole_database(tmp_path, lite):
    shop, mart = lite
    job = Job(tmp_path, {}, {"shop": shop, "mart": mart})
    job.consign("init", "shop:*", "--to", "mart:ods_*", "-o", "shop.yaml")
    job.consign("check", "--deny-warnings", "shop.yaml")
    for _ in range(2):
        job.consign("run", "shop.yaml")
    assert [mart.rows(f"ods_{table}") for table in shop.tables()] == [shop.rows(table) for table in shop.tables()]


def test_the_example_syncs_a_change(tmp_path):
    """`tests/suite/manual.rs` runs each of its jobs once. This goes on as docs/replication.md does."""
    example = Path(__file__).resolve().parents[3] / "fixtures/examples/sqlite-sync"
    job = Job(tmp_path, {})
    shutil.copytree(example, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.db", "warehouse"))
    for file in sorted(tmp_path.glob("[0-9]*.yaml")):
        job.consign("run", file)
    (report,) = (tmp_path / "data/warehouse").glob("[!.]*")
    assert report.read_text() == (example / "expected.txt").read_text()
    with (tmp_path / "data/inbox/orders.csv").open("a") as orders:
        orders.write("4,2,8.00,2024-03-02 08:00:00\n")
    job.consign("run", "2-orders.yaml")
    job.consign("verify", "3-sync.yaml", exit=7)
    assert "loaded ods_orders · 2 records read" in job.consign("run", "3-sync.yaml").stderr
    assert "2024-03-02 08:00:00" in job.consign("ledger", "3-sync.yaml").stdout
    job.consign("verify", "3-sync.yaml")
