"""What Consign writes, as others read it. With PySpark installed, as by `make test-engines`, that is one of them."""

import base64
import importlib.util
import os
from datetime import date, datetime, time
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.dataset
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

EDGES = {
    "tinyint": [-128, 127],
    "smallint": [-32768, 32767],
    "int": [-(2**31), 2**31 - 1],
    "bigint": [-(2**63), 2**63 - 1],
    "float": [0.25, -1.5],
    "double": [1.7976931348623157e308, 5e-324],
    "decimal(38,10)": [Decimal("9999999999999999999999999999.9999999999"), Decimal("-0.0000000001")],
    "decimal(4,2)": [Decimal("-99.99"), Decimal("0.00")],
    "boolean": [True, False],
    "string": ["订单😀", "x" * 70_000],
    "date": [date(1000, 1, 1), date(9999, 12, 31)],
    "timestamp": [datetime(1969, 12, 31, 23, 59, 58, 250001), datetime(2024, 2, 29, 23, 59, 59, 999999)],
}


def with_pyarrow(folder, kind):
    table = pyarrow.dataset.dataset(folder, format=kind, partitioning="hive").to_table()
    return [tuple(row.values()) for row in table.to_pylist()]


def with_duckdb(folder, kind):
    """DuckDB has no ORC reader."""
    if kind != "parquet":
        return with_pyarrow(folder, kind)
    return duckdb.read_parquet(f"{folder}/**/*.parquet", hive_partitioning=True).fetchall()


def with_spark(folder, kind):
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
    return [tuple(row) for row in spark.read.format(kind).load(str(folder)).collect()]


@pytest.fixture(params=[with_pyarrow, with_duckdb, *[with_spark] * bool(importlib.util.find_spec("pyspark"))])
def read(request):
    return request.param


def hive(folder, kind, compress):
    column = [{"name": f"c{number}", "type": name} for number, name in enumerate(EDGES)]
    writer = {"defaultFS": "file:///", "path": str(folder / "out"), "fileName": "o", "writeMode": "truncate"}
    writer |= {"fileType": kind, "compress": compress, "column": column, "parquetUtcTimestamp": True}
    reader = {"name": "txtfilereader", "parameter": {"path": "in.csv", "nullFormat": ""}}
    content = {"reader": reader, "writer": {"name": "hdfswriter", "parameter": writer}}
    return {"job": {"setting": {"errorLimit": {"record": 0}}, "content": [content]}}


def convert(source, kind, to=(), **keys):
    return {
        "from": {"inputDirectory": source, **keys},
        "to": {"outputDirectory": "out", "outputFormat": kind, **dict(to)},
    }


@pytest.mark.parametrize("compress", ["none", "snappy", "gzip", "zstd"])
@pytest.mark.parametrize("kind", ["parquet", "orc"])
def test_edge_values(tmp_path, run, read, kind, compress):
    rows = [*zip(*EDGES.values(), strict=True), (None,) * len(EDGES)] * 3
    (tmp_path / "in.csv").write_text(
        "".join(",".join("" if it is None else str(it) for it in row) + "\n" for row in rows)
    )
    run(hive(tmp_path, kind, compress))
    assert read(tmp_path / "out", kind) == rows


@pytest.mark.parametrize("kind", ["parquet", "orc"])
def test_a_file_with_no_rows(tmp_path, run, read, kind):
    (tmp_path / "in.csv").write_text("")
    run(hive(tmp_path, kind, "snappy"))
    assert (len(list((tmp_path / "out").iterdir())), read(tmp_path / "out", kind)) == (1, [])


@pytest.mark.parametrize("kind", ["parquet", "orc"])
def test_partitions_of_many_groups(tmp_path, run, read, kind):
    rows = [
        (n * 7919 - 2**40, None if n > 9000 and n % 7 else Decimal(n) / 4, ["a/b", "c=d", None][n % 3])
        for n in range(60_000)
    ]
    lines = (f"{number},{'' if amount is None else amount},{region or ''}\n" for number, amount, region in rows)
    (tmp_path / "in.csv").write_text("n,amount,region\n" + "".join(lines))
    columns = [{"name": "n", "type": "long"}, {"name": "amount", "type": "decimal(9,2)"}, {"name": "region"}]
    to = {"partitionBy": ["region"], "maxFileSize": 0.1, "toCompression": "NONE"}
    run(convert("in.csv", kind, to, firstRowAsHeader=True, columns=columns))
    assert sorted(read(tmp_path / "out", kind)) == rows


@pytest.mark.parametrize("threads", [1, 3, 8])
def test_columns_that_are_read_side_by_side_stay_in_step(tmp_path, run, threads):
    rows = [
        (n, f"name {n % 7}", datetime(2024, 1, 1, second=n % 60), n / 4, None if n % 3 else -n) for n in range(30_000)
    ]
    table = pa.table(list(zip(*rows, strict=True)), names=list("abcde"))
    options = {"row_group_size": 7001, "data_page_size": 2000, "use_deprecated_int96_timestamps": True}
    pq.write_table(table, tmp_path / "in.parquet", **options)
    run(convert("in.parquet", "CSV_FILE", inputFormat="PARQUET_FILE"), f"--threads={threads}")
    (output,) = (tmp_path / "out").iterdir()
    assert output.read_text().splitlines() == [",".join("" if it is None else str(it) for it in row) for row in rows]


def test_large_values_late_in_a_file_are_not_read_ahead(tmp_path, peak):
    values = "select i, if(i < 960000, 'a', repeat('x', 10000)) as s from range(1000000) as t(i)"
    duckdb.sql(f"copy ({values}) to '{tmp_path}/in.parquet'")
    job = convert("in.parquet", "CSV_FILE", inputFormat="PARQUET_FILE")
    assert peak("run", "job.yaml", "--threads=2", "--dry-run", job=job) < 200


def test_parquet_keeps_its_types(tmp_path, run):
    table = pa.table({
        "tags": [["a", None], None],
        "point": [{"x": float("inf"), "raw": base64.b16decode("FF00")}, None],
        "counts": pa.array([[(1, "one")], []], pa.map_(pa.int32(), pa.string())),
        "big": pa.array([2**64 - 1, None], pa.uint64()),
        "raw": [b"\xff", b""],
        "at": pa.array([1, -1], pa.timestamp("ms", "UTC")),
        "clock": [time(23, 59, 59, 1), None],
    })  # fmt: skip
    pq.write_table(table, tmp_path / "in.parquet")
    run(convert("in.parquet", "parquet", inputFormat="parquet"))
    written = pq.read_table(tmp_path / "out")
    assert (written.to_pylist(), written.schema.types[3:]) == (table.to_pylist(), table.schema.types[3:])
    assert "`tags`" in run(convert("in.parquet", "orc", inputFormat="parquet"), exits=1)


def save(folder, kind, name, **columns):
    (folder / "in").mkdir(exist_ok=True)
    (pq if kind == "parquet" else pyarrow.orc).write_table(pa.table(columns), folder / "in" / name)


def from_hive(folder, kind, **keys):
    reader = {"defaultFS": "file:///", "path": str(folder / "in"), "fileType": kind, "column": ["*"], **keys}
    writer = {"path": "out", "fileName": "o", "writeMode": "truncate", "nullFormat": "NULL"}
    content = {
        "reader": {"name": "hdfsreader", "parameter": reader},
        "writer": {"name": "txtfilewriter", "parameter": writer},
    }
    return {"job": {"setting": {"errorLimit": {"record": 0}}, "content": [content]}}


def by_index(*types):
    return [{"index": index, "type": name} for index, name in enumerate(types)]


def output(folder):
    return "".join(path.read_text() for path in sorted((folder / "out").glob("[!.]*")))


both = pytest.mark.parametrize("kind", ["parquet", "orc"])
all_or_listed = pytest.mark.parametrize("column", [["*"], by_index("long", "long", "long")], ids=["all", "listed"])


@both
@all_or_listed
def test_columns_in_another_order_are_aligned_by_name(tmp_path, run, kind, column):
    save(tmp_path, kind, "a", id=[1], low=[10], high=[100])
    save(tmp_path, kind, "b", high=[200], id=[2], low=[20])
    run(from_hive(tmp_path, kind, column=column))
    assert output(tmp_path) == "1,10,100\n2,20,200\n"


@both
@all_or_listed
@pytest.mark.parametrize("older", ["a", "c"])
def test_a_column_that_an_older_file_lacks_is_null(tmp_path, run, kind, column, older):
    save(tmp_path, kind, older, id=[1], high=[100])
    save(tmp_path, kind, "b", id=[2], low=[20], high=[200])
    run(from_hive(tmp_path, kind, column=column))
    assert sorted(output(tmp_path).split()) == ["1,NULL,100", "2,20,200"]


@both
def test_columns_with_no_real_names_go_by_position(tmp_path, run, kind):
    save(tmp_path, kind, "a", _col0=[1], _col1=[10])
    save(tmp_path, kind, "b", id=[2], low=[20], high=[200])
    run(from_hive(tmp_path, kind, column=by_index("long", "long", "long")))
    assert output(tmp_path) == "1,10,NULL\n2,20,200\n"


@both
def test_null_format_makes_nulls_of_whole_texts(tmp_path, run, kind):
    save(tmp_path, kind, "a", id=[1, 2, 3, 4], note=["n/a", "n/a?", None, ""])
    run(from_hive(tmp_path, kind, column=by_index("long", "string"), nullFormat="n/a"))
    assert output(tmp_path) == "1,NULL\n2,n/a?\n3,NULL\n4,\n"


@pytest.mark.parametrize("other", [{"id": [2], "mail": [3]}, {"sku": [1], "price": [2], "stock": [3]}])
def test_other_columns_are_not_taken_for_renamed_ones(tmp_path, run, other):
    save(tmp_path, "parquet", "a", id=[1], low=[10], high=[100])
    save(tmp_path, "parquet", "b", **other)
    run(from_hive(tmp_path, "parquet"), exits=4)


def test_parquet_schema_names_and_types_the_columns(tmp_path, run, read):
    (tmp_path / "in.csv").write_text("42,007\n")
    job = hive(tmp_path, "parquet", "none")
    job["job"]["content"][0]["writer"]["parameter"] |= {
        "column": [{"name": "a", "type": "string"}, {"name": "b", "type": "int"}],
        "parquetSchema": "message row { optional int32 count; optional binary code (UTF8); }",
    }
    run(job)
    assert (pq.read_table(tmp_path / "out").column_names, read(tmp_path / "out", "parquet")) == (
        ["count", "code"],
        [(42, "007")],
    )


@both
def test_large_values_are_written_and_read_a_few_at_a_time(tmp_path, peak, kind):
    """They are more than the memory allowed, in far fewer rows than a batch may have."""
    lines = [f"{n:03}".ljust(1_000_000, "x") for n in range(300)]
    with pa.output_stream(tmp_path / "in.zst", compression="zstd") as file:
        for line in ["text", *lines]:
            file.write(f"{line}\n".encode())
    to = {"outputDirectory": "lake", "toCompression": "ZSTD"}
    job = convert("in.zst", kind, to, fromCompression="ZSTD", firstRowAsHeader=True)
    assert peak("run", "job.yaml", job=job) < 256
    assert peak("run", "job.yaml", job=convert("lake", "csv", {"toCompression": "ZSTD"}, inputFormat=kind)) < 256
    [written] = (tmp_path / "out").iterdir()
    is_same = pa.input_stream(written, compression="zstd").read().decode().splitlines() == lines
    assert is_same


def test_parquet_of_many_columns(tmp_path, run):
    rows = [{f"c{column}": f"{row}.{column}" for column in range(2000)} for row in range(3)]
    lines = [rows[0].keys(), *(row.values() for row in rows)]
    (tmp_path / "in.csv").write_text("".join(",".join(line) + "\n" for line in lines))
    run(convert("in.csv", "parquet", firstRowAsHeader=True))
    assert pq.read_table(tmp_path / "out").to_pylist() == rows


def test_a_filter_finds_nan(tmp_path, run):
    (tmp_path / "in.csv").write_text("1\nNaN\n")
    source = {"inputDirectory": "in.csv", "columns": [{"index": 0, "type": "double", "as": "x"}]}
    run({"from": source, "to": {"outputDirectory": "out", "outputFormat": "PARQUET_FILE"}})
    assert duckdb.read_parquet(f"{tmp_path}/out/*.parquet").filter("x <> 1").count("*").fetchall() == [(1,)]


def test_parquet_notes_the_least_and_the_greatest_value(tmp_path, run):
    texts = {
        "short": ["b", "a\0", "a", "ab", "é", "z"],
        "alike": ["prefix-1b", "prefix-1", "prefix-1a", "prefix-1é", "prefix-1z", "prefix-1\0"],
    }
    numbers = [Decimal(text) for text in ("1", "-2.56", "-2.57", "2.56", "2.57", "0")]
    decimals = {f"d{digits}": pa.array(numbers, pa.decimal128(digits, 2)) for digits in (3, 18, 38)}
    pq.write_table(pa.table(texts | decimals), tmp_path / "in.parquet")
    source = {"inputDirectory": "in.parquet", "inputFormat": "PARQUET_FILE"}
    run({"from": source, "to": {"outputDirectory": "out", "outputFormat": "PARQUET_FILE"}})
    group = pq.read_metadata(*(tmp_path / "out").glob("*.parquet")).row_group(0)
    found = [(it.min, it.max) for it in (group.column(at).statistics for at in range(5))]
    assert found == [("a", "é"), ("prefix-1", "prefix-1é"), *[(Decimal("-2.57"), Decimal("2.57"))] * 3]
