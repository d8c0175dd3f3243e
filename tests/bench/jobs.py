"""The jobs that Consign runs in the benchmark."""

from typing import Any

Job = dict[str, Any]

TYPES = {"id": "long", "name": "string", "amount": "double", "paid": "boolean", "at": "date", "note": "string"}
COLUMNS = [{"index": index, "type": kind} for index, kind in enumerate(TYPES.values())]


def datax(
    reader: Job, writer: Job, names: tuple[str, str] = ("txtfilereader", "txtfilewriter"), channels: int = 1
) -> Job:
    source = {"column": COLUMNS, "fieldDelimiter": ","} | reader
    target = {"path": "out", "fileName": "rows", "writeMode": "truncate"} | writer
    content = {"reader": {"name": names[0], "parameter": source}, "writer": {"name": names[1], "parameter": target}}
    return {"job": {"setting": {"speed": {"channel": channels}, "errorLimit": {"record": 0}}, "content": [content]}}


def to_text(path: str, **reader: object) -> Job:
    return datax({"path": [path], **reader}, {"fieldDelimiter": "\t"})


def to_ta_json(path: str) -> Job:
    targets = ["id", "#account_id", "amount", "paid", "#time", "note"]
    columns: list[Job] = [{"index": index, "colTargetName": name} for index, name in enumerate(targets)]
    columns.append({"value": "order", "colTargetName": "#event_name", "type": "string"})
    return datax({"path": [path]}, {"type": "event", "column": columns}, ("txtfilereader", "ta-json-writer"))


def cdm(path: str, target: Job | None = None, extractors: int = 4, **source: object) -> Job:
    return {
        "from": {"inputDirectory": path, **source},
        "to": {"outputDirectory": "out"} | (target or {}),
        "settings": {"numExtractors": extractors},
    }


def typed(path: str, target: Job, **source: object) -> Job:
    columns = [{**column, "as": name} for column, name in zip(COLUMNS, TYPES, strict=True)]
    return cdm(path, target, 4, columns=columns, **source)


def copy(path: str, link: str) -> Job:
    return cdm(path, link=link, inputFormat="BINARY_FILE")
