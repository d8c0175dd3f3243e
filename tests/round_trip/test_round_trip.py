"""A table that goes along any route comes back equal, but for the rows that were rejected with a reason."""

import os
import random
import re
from itertools import pairwise

import pytest
from judge import is_same, text
from routes import FORMATS, ZONES, file_keys, random_route, run, table_keys, verify
from tables import random_table

SEED = os.environ.get("ROUND_TRIP_SEED", "1")
ROUNDS = int(os.environ.get("ROUND_TRIP_ROUNDS", "25"))


def prepare(rng, origin, engine, name, is_last):
    """Creates the table for a stop, or has Consign do so. Returns the job's `to`."""
    keys = table_keys(engine, name)
    if is_last:
        engine.create(name, {column: it.declaration for column, it in origin.columns.items()})
    elif rng.random() < 0.5:
        keys["tablePreparation"] = "CREATE_WHEN_NOT_EXIST"
    else:
        declarations = {}
        for column, it in origin.columns.items():
            # A padded type cannot tell how long a value was.
            alike = [to.declaration for to in engine.types if to.kind == it.kind != "own" and not to.is_padded]
            declarations[column] = rng.choice(alike or [engine.text_type])
        print(f"{name} in {engine.name}: {declarations}")
        engine.create(name, declarations)
    return keys


def times_as_strings(origin):
    """ORC has no time of day, and a run that is not told what to do with one stops."""
    columns = [{"name": "id"}]
    for name, it in origin.columns.items():
        is_time = it.kind == "time" or it.declaration == "timetz"
        columns.append({"name": name, "type": "string" if is_time else "any"})
    return columns


def is_lost_in_files(column_type, sent, found, route, is_last):
    """The exceptions that the manual lists."""
    if "JSON" in route and column_type.kind == "json" and sent is not None:
        # The last stop has the column's own type. Any other may hold JSON as text.
        may_become_text = len(route) > 2 or not is_last
        if may_become_text and not text(sent).lstrip().startswith(("[", "{")):
            return True
        return text(sent) == "null" if found is None else text(sent).startswith(('"[', '"{'))
    if column_type.declaration == "numeric[]" and "mysql" in route and None not in (sent, found):
        return re.sub(r"(\.\d*?)0+\b", r"\1", text(sent)) == re.sub(r"(\.\d*?)0+\b", r"\1", text(found))
    is_from_file = any(stop == "CSV" and before in FORMATS for before, stop in pairwise(route))
    is_money = column_type.declaration == "money" and any(stop in FORMATS for stop in route)
    return (is_from_file and found is None and sent in ("", b"")) or (is_money and "$" in text(found))


def differences(origin, expected, found, route, zone, said, is_last):
    assert sorted(key for key, _ in found) == sorted(expected), "rows were lost, repeated, or loaded though rejected"
    for key, cells in found:
        for (column, it), sent, cell in zip(origin.columns.items(), expected[key], cells, strict=True):
            if is_lost_in_files(it, sent, cell, route, is_last):
                continue
            if (is_last or it.kind != "own") and not is_same(it, sent, cell, zone, said):
                yield f"row {key}, {column} ({it.declaration}): {sent!r:.80} became {cell!r:.80}"


def assert_no_false_difference(job_file, zone, rejects, is_table):
    """Only the server knows some of its reasons to reject a record, so afterwards such a record is missing."""
    verdict, listed = verify(job_file, zone)
    for difference in listed:
        assert is_table and difference["kind"] == "missing", f"a false difference: {difference!r:.600}"
        key = difference["key"].get("id") or difference["columns"]["id"]["source"]
        assert int(key) in rejects, f"a row that was loaded is said to be missing: {difference!r:.600}"
    assert verdict["missing"] == len(listed) == len(rejects) - verdict["rejected"], f"{verdict!r:.600}"
    assert verdict["agree"] == (not listed)


@pytest.mark.parametrize("number", range(ROUNDS), ids=lambda number: f"seed{SEED}-round{number}")
def test_round_trip(engines, tmp_path, number):
    rng = random.Random(f"{SEED}-{number}")
    home = rng.choice(list(engines.values()))
    origin = random_table(rng, home, f"round{number}")
    route = random_route(rng, engines, home.name)
    zone = rng.choice(ZONES)
    for engine in engines.values():
        engine.vary(rng)
    print(f"route: {' > '.join([home.name, *route])} in {zone}; jobs in {tmp_path}")

    expected = dict(home.read(origin.name))
    source = table_keys(home, origin.name)
    warnings = ""
    for step, stop in enumerate(route, 1):
        name = f"{origin.name}_{step}"
        is_last = step == len(route)
        if stop in FORMATS:
            destination, next_source = file_keys(rng, stop, tmp_path / name)
            if stop == "ORC" and rng.random() < 0.5:
                source["columns"] = times_as_strings(origin)
        else:
            destination = prepare(rng, origin, engines[stop], name, is_last)
            next_source = table_keys(engines[stop], name)
        done = run(tmp_path / f"{name}.yaml", engines, source, destination, zone)
        found = list((tmp_path / name).glob("*")) if stop in FORMATS else engines[stop].read(name)

        if done.exit != 0:
            assert done.exit in (1, 4) and "error" in done.said and "panicked" not in done.said, done.said
            assert not found, f"a run that failed left output:\n{done.said}"
            pytest.skip(f"{stop}: {done.said[done.said.index('error') :]}")
        assert done.rejects.keys() <= expected.keys(), "a row was rejected that the source does not have"
        expected = {key: cells for key, cells in expected.items() if key not in done.rejects}
        assert expected, f"even the row of nulls was rejected:\n{done.said}"
        warnings += "".join(line for line in done.said.splitlines(True) if line.startswith("warning"))
        if stop not in FORMATS:
            changed = list(differences(origin, expected, found, route[:step], zone, warnings, is_last))
            assert not changed, "\n".join([f"at step {step}, in {stop}:", *changed])
        assert_no_false_difference(tmp_path / f"{name}.yaml", zone, done.rejects, stop not in FORMATS)
        source = next_source
