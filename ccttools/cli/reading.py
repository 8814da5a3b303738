"""Reading of ratings according to the reading flags."""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from ccttools.cli.arguments import NEW_READING, READING, build_unique_dict, select_specified_options
from ccttools.data import Ratings
from ccttools.data.cells import ensure_list, factorize_cells, format_cell
from ccttools.data.files import read_table
from ccttools.data.layouts import Layout
from ccttools.data.table import Table, normalize_column_name
from ccttools.utils.errors import DataError

LONG_ROLES = ("subject", "item", "rater", "rating")


def read_ratings(options: Namespace) -> Ratings:
    settings = select_specified_options(options, READING)
    item_scales = build_unique_dict(settings.pop("item_scale", ()), "item_scale")
    if column_missing := build_unique_dict(settings.pop("column_missing", ()), "column_missing"):
        settings["missing"] = {"rating": settings.get("missing", [])} | column_missing
    rater_columns = settings["raters"] if isinstance(settings.get("raters"), list) else []
    layout = Layout(
        None, settings.get("items", []), rater_columns, settings.get("column_pattern"), settings.get("count")
    )
    is_wide = bool(layout.column_roles)
    if is_wide and ("rating" in settings or ("item" in settings and "item" in layout.column_roles)):
        raise DataError("The flags for a wide file and --item or --rating contradict each other. Give one kind.")
    if item_scales and isinstance(settings.get("scale"), str):
        raise DataError(f"--item-scale lists ordered categories, and does not go with --scale {settings['scale']}.")

    id_columns = [name for role in (*LONG_ROLES, "occasion", "time") for name in ensure_list(settings.get(role))]
    if "facets" in settings:
        pairs = (entry.split("=", 1) for entry in settings["facets"])
        settings["facets"] = build_unique_dict(((pair[0].strip(), pair[-1].strip()) for pair in pairs), "facets")
        id_columns += settings["facets"].values()
    unspecified_roles = (
        []
        if is_wide
        else [
            role for role in LONG_ROLES if role not in settings and role not in map(normalize_column_name, id_columns)
        ]
    )
    sheet = parse_sheet(options.file, settings.pop("sheet", None))
    table = read_table(
        options.file, [*id_columns, *unspecified_roles, *layout.expected_names], sheet, settings.get("encoding")
    )
    # A role without a flag takes the column of exactly its name, if no other role has taken it.
    settings |= {role: role for role in unspecified_roles if role in table.names}
    if not is_wide and "rating" not in settings and not table.has_column("rating"):
        raise DataError(
            f"{table.build_missing_column_error('rating')} Name the column of ratings with --rating, or in a wide file "
            "the columns with --items, --raters or --column-pattern."
        )
    if item_scales:
        items = _list_items(table, layout, settings.get("item"), id_columns) if "scale" in settings else []
        settings["scale"] = dict.fromkeys(items, settings.get("scale")) | item_scales
    return (Ratings.from_wide if is_wide else Ratings.from_long)(table, **settings)


def read_new_ratings(fitted: Ratings, options: Namespace) -> Ratings:
    settings = select_specified_options(options, NEW_READING)
    settings["sheet"] = parse_sheet(options.file, options.sheet)
    return fitted.new_ratings(options.file, **settings)


def list_input_paths(options: Namespace) -> list[Path]:
    """Return the files that `read_ratings` reads."""
    return [path for path in (options.file, options.subjects, options.raters) if isinstance(path, Path)]


def parse_sheet(file: Path, text: str | None) -> str | int | None:
    """Parse digits as a sheet index, unless `file` has a sheet of that name."""
    if text is None or not text.isdecimal():
        return text
    with suppress(DataError):
        read_table(file, [], text)
        return text
    return int(text)


def _list_items(table: Table, layout: Layout, item_column: str | None, id_columns: list[str]) -> list[Any]:
    if item_column is not None:
        return list(map(format_cell, factorize_cells(table.get_column(item_column))[1]))
    return layout.find_columns(table, id_columns).labels["item"] if "item" in layout.column_roles else []
