"""BSON's types, filters, indexes and DataX's plugins."""

import shutil
import uuid
from datetime import UTC, datetime

import bson
import pytest
from bson import Binary, Code, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from engines import SQLite
from stores import CLEARS, JSON_LINES, TABLE, datax, datax_csv, deliver, export, exported, load, load_json, named, only
from verifying import Job

both = only("mongodb", "mongodb5")
current = only("mongodb")
ID = ObjectId("65e12c940123456789abcdef")
UUID = uuid.UUID("01234567-89ab-cdef-0123-456789abcdef")
AT = datetime(2024, 3, 1, 1, 15, 0, 500_000, UTC)
# A value, and how JSON lines show it.
VALUES = {
    "_id": (ID, str(ID)),
    "int": (-(2**31), -(2**31)),
    "long": (Int64(2**63 - 1), 2**63 - 1),
    "double": (0.1, "0.1"),
    "decimal": (Decimal128("12345678901234567890.10"), "12345678901234567890.10"),
    "text": ('订单\t"\\\n\0', '订单\t"\\\n\0'),
    "bool": (True, True),
    "date": (AT, "2024-03-01 09:15:00.500"),
    "uuid": (Binary.from_uuid(UUID), str(UUID)),
    "null": (None, None),
    "array": ([1, "a", None, [Int64(2**62)]], [1, "a", None, [2**62]]),
    "document": (
        {"id": ID, "at": AT, "bytes": b"\xff"},
        {"id": str(ID), "at": "2024-03-01T01:15:00.5Z", "bytes": "/w=="},
    ),
    "timestamp": (Timestamp(1, 2), {"$timestamp": {"t": 1, "i": 2}}),
}


@both
def test_each_type_is_read(tmp_path, store):
    store.db.orders.insert_one({name: value for name, (value, _) in VALUES.items()})
    export(tmp_path, store).run("--verify")
    assert exported(tmp_path) == [{name: shown for name, (_, shown) in VALUES.items()}]


@both
def test_each_type_is_written(tmp_path, store):
    cells = {
        "objectid": (str(ID), ID),
        "string": ("007", "007"),
        "int": ("-7", -7),
        "long": ("7", Int64(7)),
        "double": ("0.1", 0.1),
        "decimal": ("1.10", Decimal128("1.10")),
        "bool": ("true", True),
        "date": ("2024-03-01 09:15:00.5", AT),
        "bytes": ("ab", b"ab"),
        "json": ('"{""a"":[1]}"', {"a": [1]}),
        "array": ("1;2", [1, 2]),
    }
    good = [text for text, _ in cells.values()]
    spoiled = [[*good[:at], "x", *good[at + 1 :]] for at, kind in enumerate(cells) if kind not in ("string", "bytes")]
    (tmp_path / "in.csv").write_text("".join(",".join(row) + "\n" for row in [good, *spoiled]))
    columns = [{"name": kind, "type": kind} for kind in cells]
    columns[-1] |= {"splitter": ";", "itemtype": "int"}
    datax(tmp_path, datax_csv(len(cells)), ("mongodbwriter", store.keys | {"column": columns}), len(spoiled)).run()
    expected = {kind: value for kind, (_, value) in cells.items()}
    assert list(map(bson.encode, store.documents())) == [bson.encode(expected)]


@current
def test_json_keeps_its_types_and_digits(tmp_path, store):
    record = {"id": 1, "long": 2**40, "huge": 10**30, "double": 0.5, "inner": {"id": {"$oid": str(ID)}, "list": [True]}}
    load_json(tmp_path, store, [record]).run("--verify")
    assert store.documents() == [record | {"huge": Decimal128(str(10**30)), "inner": {"id": ID, "list": [True]}}]


@current
def test_a_json_null_is_verified(tmp_path, store):
    source = SQLite(tmp_path / "source.db")
    source.sql("create table orders (id integer, doc json)")
    source.sql("""insert into orders values (1, 'null'), (2, '"null"')""")
    job = Job(tmp_path, {"from": TABLE | {"link": "source"}, "to": TABLE}, {"store": store, "source": source})
    job.run("--verify")
    assert store.documents() == [{"id": 1, "doc": None}, {"id": 2, "doc": "null"}]
    job.verify()


@both
def test_a_copy_keeps_every_type_and_every_gap(tmp_path, store):
    others = [Int64(1), 1.0, -0.0, float("nan"), Decimal128("-Infinity"), Binary(b"\xff", 128), Regex("^a", "i")]
    others += [Code("1"), MinKey(), MaxKey(), {}, []]
    values = [value for value, _ in VALUES.values()] + others
    store.db.orders.insert_many([{"_id": key, "value": value} for key, value in enumerate(values)])
    store.db.orders.insert_many([{"_id": "no value"}, {"_id": {"k": ID}}, {"_id": ID}])
    job = Job(tmp_path, {"from": TABLE, "to": TABLE | {"tableName": "copy"}}, {"store": store})
    job.run("--verify")
    source, copy = (sorted(map(bson.encode, store.db[name].find())) for name in ("orders", "copy"))
    assert copy == source
    job.verify()


@current
def test_a_field_of_only_the_last_document_is_found(tmp_path, store):
    store.db.orders.insert_many([*({"_id": key} for key in range(5000)), {"_id": 5000, "rare": 1}])
    export(tmp_path, store).run()
    assert [record["rare"] for record in exported(tmp_path)] == [None] * 5000 + [1]


@current
def test_a_dotted_column_is_a_path(tmp_path, store):
    store.db.orders.insert_one({"customer": {"name": "Ash"}})
    export(tmp_path, store, columns=[{"name": "customer.name", "as": "who"}]).run()
    assert exported(tmp_path) == [{"who": "Ash"}]


@current
def test_datax_reads_paths_and_joins_arrays(tmp_path, store):
    store.db.orders.insert_many([{"a": {"b": "deep"}, "tags": ["x", "y"]}, {"b": "top", "tags": ["z"]}])
    columns = [{"name": "a.b", "type": "document.string"}, {"name": "tags", "type": "array", "splitter": ";"}]
    writer = {"path": "out", "fileName": "rows", "writeMode": "truncate", "fieldDelimiter": ","}
    datax(tmp_path, ("mongodbreader", store.keys | {"column": columns}), ("txtfilewriter", writer)).run()
    assert [file.read_text() for file in (tmp_path / "out").glob("rows*")] == ["deep,x;y\nnull,z\n"]


@current
def test_filters_are_written_as_in_the_shell(tmp_path, store):
    first = {"_id": ID, "id": 1, "at": AT, "name": "Ash", "amount": Decimal128("1.10")}
    store.db.orders.insert_many([first, {"id": 2, "at": datetime(2024, 3, 2, tzinfo=UTC), "name": "it's"}])
    filters = {
        "{at: {$lt: ISODate('${yyyy-mm-dd}T12:00:00Z')}}": [1],
        "{at: {$gte: new Date('2024-03-02T00:00:00Z')}}": [2],
        f"{{_id: ObjectId('{ID}')}}": [1],
        "{name: /^a/i, amount: NumberDecimal('1.1')}": [1],
        """{$or: [{"name": "it's"}, {id: {$in: [NumberLong(1)]}},]}""": [1, 2],
        "{id: 3}": [],
    }
    for text, keys in filters.items():
        export(tmp_path, store, whereClause=text, columns=named("id")).run()
        assert [record["id"] for record in exported(tmp_path)] == keys, text
        shutil.rmtree(tmp_path / "out")


@both
@pytest.mark.parametrize("to", [{}, CLEARS], ids=["add", "replace"])
def test_indexes_and_the_validator_reject_rows_and_survive(tmp_path, store, to):
    store.db.create_collection("orders", validator={"name": {"$ne": "bad"}})
    store.db.orders.create_index("id", unique=True)
    store.insert((1, "old"))
    deliver(tmp_path, (1, "new"), (2, "b"), (2, "b"), (3, "bad"))
    load(tmp_path, store, to).run(exit=4)
    assert store.rows() == [(1, "old")]
    load(tmp_path, store, to, rejects=3).run()
    assert store.rows() == [(1, "new" if to else "old"), (2, "b")]
    assert store.db.orders.index_information()["id_1"]["unique"]
    assert "validator" in store.db.orders.options()


@both
def test_an_update_keeps_other_fields_and_a_replacement_does_not(tmp_path, store):
    store.db.orders.insert_one({"id": 1, "name": "old", "note": "kept"})
    deliver(tmp_path, (1, "a"), (2, "b"))
    load(tmp_path, store, {"onConflict": "update", "key": ["id"]}).run()
    assert store.documents() == [{"id": 1, "name": "a", "note": "kept"}, {"id": 2, "name": "b"}]
    columns = [{"name": "id", "type": "long"}, {"name": "name", "type": "string"}]
    writer = store.keys | {"column": columns, "writeMode": {"isReplace": "true", "replaceKey": "id"}}
    datax(tmp_path, datax_csv(), ("mongodbwriter", writer)).run()
    assert store.documents() == [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]


@current
@pytest.mark.parametrize(
    "options", [{"viewOn": "other"}, {"timeseries": {"timeField": "at"}}, {"capped": True, "size": 4096}], ids=min
)
def test_special_collections_are_no_destinations(tmp_path, store, options):
    store.db.create_collection("orders", **options)
    deliver(tmp_path, (1, "a"))
    assert "a view, a time series or capped" in load(tmp_path, store).run(exit=1).stderr
    assert store.staged() == []


@both
@pytest.mark.parametrize(("key", "stored", "text"), [("_id", ID, str(ID)), ("id", 1, "1")])
def test_a_key_takes_the_type_that_the_documents_have(tmp_path, store, key, stored, text):
    store.db.orders.insert_one({key: stored, "name": "old"})
    (tmp_path / "in.csv").write_text(f"{key},name\n{text},new\n")
    source = {"inputDirectory": "in.csv", "firstRowAsHeader": True}
    job = {"from": source, "to": TABLE | {"onConflict": "update", "key": [key]}}
    Job(tmp_path, job, {"store": store}).run("--verify")
    assert [(document[key], document["name"]) for document in store.db.orders.find()] == [(stored, "new")]


@current
def test_listed_fields_keep_their_types_between_collections_and_an_upsert_unsets(tmp_path, store):
    document = {"_id": ID, "inner": {"at": AT.replace(tzinfo=None), "price": 1.0}}
    store.db.orders.insert_one(document | {"other": 1})
    store.db.copies.insert_one({"_id": ID, "note": "old"})
    to = {"link": "store", "tableName": "copies", "onConflict": "update"}
    Job(tmp_path, {"from": TABLE | {"columns": named("_id", "inner", "note")}, "to": to}, {"store": store}).run()
    assert [bson.encode(copy) for copy in store.db.copies.find()] == [bson.encode(document)]


@current
def test_a_path_through_an_array_gives_what_its_items_have(tmp_path, store):
    store.db.orders.insert_one({"items": [{"sku": "a"}, {}, {"sku": "b"}]})
    export(tmp_path, store, columns=named("items.sku", "items.2.sku")).run()
    assert exported(tmp_path) == [{"items.sku": ["a", "b"], "items.2.sku": "b"}]


@current
def test_an_item_of_pre_sql_keeps_its_type(tmp_path, store):
    store.db.orders.insert_many([{"id": 1, "name": "a", "tmp": True}, {"id": 2, "name": "b", "tmp": "true"}])
    deliver(tmp_path, (3, "c"))
    writer = {"column": [{"name": "id", "type": "long"}, {"name": "name"}]}
    writer["preSql"] = {"type": "remove", "item": [{"name": "tmp", "value": True}]}
    datax(tmp_path, datax_csv(), ("mongodbwriter", store.keys | writer)).run()
    assert store.rows() == [(2, "b"), (3, "c")]


@current
@pytest.mark.parametrize("line", ["b,1,x", "c,2,y;x"])
def test_what_would_fail_at_the_commit_is_rejected_before(tmp_path, store, line):
    stored = {"_id": "a", "id": 1, "tags": ["x", "z"]}
    store.db.orders.insert_one(stored)
    store.db.orders.create_index("tags", unique=True)
    (tmp_path / "in.csv").write_text(f"{line}\n")
    columns = [{"name": "_id"}, {"name": "id", "type": "long"}, {"name": "tags", "type": "array", "splitter": ";"}]
    writer = {"column": columns, "writeMode": {"isReplace": True, "replaceKey": "id"}}
    datax(tmp_path, datax_csv(3), ("mongodbwriter", store.keys | writer)).run(exit=4)
    assert (list(store.db.orders.find()), store.staged()) == ([stored], [])


@current
@pytest.mark.parametrize(("cursor", "cause"), [("_id", "neither a time nor an integer"), ("idd", "`idd`")])
def test_a_cursor_that_would_never_move_is_refused(tmp_path, store, cursor, cause):
    store.create((1, "a"))
    job = {"name": "orders", "from": TABLE, "to": JSON_LINES, "feed": {"cursor": cursor}}
    assert cause in Job(tmp_path, job, {"store": store}).run(exit=1).stderr


@current
def test_missing_rows_are_deleted_by_an_integer_key(tmp_path, store):
    shop = SQLite(tmp_path / "shop.db")
    shop.sql("create table orders (id integer primary key, name text not null)")
    shop.sql("insert into orders values (1, 'a'), (2, 'b'), (3, 'c')")
    job = {"name": "orders", "from": TABLE | {"link": "shop"}, "to": TABLE | {"onConflict": "update", "key": ["id"]}}
    job = Job(tmp_path, job | {"feed": {"cursor": "id", "deleteMissing": True}}, {"shop": shop, "store": store})
    job.run()
    shop.sql("delete from orders where id = 2")
    job.run()
    assert store.rows() == [(1, "a"), (3, "c")]
    assert [("id", 1)] in [index["key"] for index in store.db.orders.index_information().values()]


@current
def test_datax_keeps_the_types_within_a_subdocument(tmp_path, store):
    inner = {"id": ID, "at": AT.replace(tzinfo=None), "price": 1.0, "items": [bson.Int64(1)]}
    store.db.orders.insert_one({"inner": inner, "text": '{"a": 1}'})
    reader = store.keys | {"column": [{"name": "inner", "type": "document"}, {"name": "text", "type": "string"}]}
    fields = [{"name": "inner", "type": "json"}, {"name": "text", "type": "json"}]
    writer = store.keys | {"collectionName": "copies", "column": fields}
    datax(tmp_path, ("mongodbreader", reader), ("mongodbwriter", writer)).run()
    assert [bson.encode(copy) for copy in store.documents("copies")] == [
        bson.encode({"inner": inner, "text": {"a": 1}})
    ]


@current
def test_a_date_in_an_array_is_not_cut_in_silence(tmp_path, store):
    (tmp_path / "in.csv").write_text("2024-03-01 08:30:00.123456\n")
    field = {"name": "times", "type": "array", "splitter": ";", "itemtype": "date"}
    datax(tmp_path, datax_csv(1), ("mongodbwriter", store.keys | {"column": [field]})).run(exit=4)
    assert store.documents() == []


@current
def test_a_skipped_record_is_no_difference(tmp_path, store):
    store.create((1, "old"))
    deliver(tmp_path, (1, "new"), (2, "b"))
    load(tmp_path, store, {"onConflict": "skip", "key": ["id"]}).run("--verify")
    assert store.rows() == [(1, "old"), (2, "b")]
