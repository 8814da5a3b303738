"""JSON Lines, and JSON arrays of records, Label Studio's among them."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from ccttools.data.table import Table
from ccttools.utils.errors import DataError

JSON_SUFFIXES = frozenset({".json", ".jsonl", ".ndjson"})

type Record = dict[str, Any]


def parse_json(text: str, title: str, has_lines: bool) -> Table:
    """Each record is a row, numbered by its line or from 1. A nested key is a column such as "scores.tone"."""
    if has_lines:
        lines = enumerate(text.split("\n"), start=1)
        records = {number: _parse_value(line, title, number) for number, line in lines if line.strip()}
    else:
        records = dict(enumerate(_find_records(_parse_value(text, title), title), start=1))
    rows, row_numbers = [], []
    for number, record in records.items():
        if not isinstance(record, dict):
            raise DataError(f"Row {number} of {title} is not a JSON object with a key for each column.")
        for row in _split_annotations(record):
            rows.append(dict(_flatten_record(row)) if dict in map(type, row.values()) else row)
            row_numbers.append(number)
    # Without dtype=object, long integer ids become floats in a column that has blanks.
    table = Table.from_frame(pd.DataFrame(rows, dtype=object), title)
    return replace(table, row_labels=pd.Index(row_numbers), row_suffix=f" of {title}")


def _parse_value(text: str, title: str, line_number: int | None = None) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise DataError(
            f"Line {line_number or error.lineno} of {title} is not valid JSON ({error.msg}). A .jsonl file holds one "
            "object per line, and a .json file one array of objects."
        ) from error


def _find_records(document: Any, title: str) -> list[Any]:
    values = document.values() if isinstance(document, dict) else [document]
    arrays = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(arrays) != 1:
        raise DataError(
            f"{title} must hold one array of objects, with an object for each row, but holds {len(arrays)}."
        )
    return arrays[0]


def _flatten_record(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        # Label Studio writes a multiple choice as {"choices": [...]}, which is one cell.
        if isinstance(value, dict) and "choices" not in value:
            yield from _flatten_record(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _split_annotations(record: Record) -> list[Record]:
    """Split a Label Studio task into a row per annotation, with the columns of its CSV export."""
    match record:
        case {"id": task_id, "data": dict(data), "annotations": list(annotations)}:
            rows = [
                {**data, "id": task_id, "annotator": _get_annotator(entry), **_get_results(entry)}
                for entry in annotations
                if isinstance(entry, dict) and not entry.get("was_cancelled")
            ]
            return rows or [{**data, "id": task_id}]
    return [record]


def _get_annotator(annotation: Record) -> Any:
    user = annotation.get("completed_by")
    return user.get("email", user.get("id")) if isinstance(user, dict) else user


def _get_results(annotation: Record) -> Record:
    results: dict[str, list[Any]] = {}
    for result in annotation.get("result") or ():
        match result:
            case {"from_name": str(name), "value": value}:
                results.setdefault(name, []).append(value)
    return results
