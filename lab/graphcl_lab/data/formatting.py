"""Formats lists for messages, and tables for JSON."""

import json
from collections.abc import Collection
from itertools import islice
from typing import Any

import pandas as pd


def format_list(items: Collection[object], max_items: int = 8) -> str:
    suffix = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(map(str, islice(items, max_items))) + suffix


def to_json_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows of `table` as JSON-compatible dicts."""
    return json.loads(table.to_json(orient="records", double_precision=15, default_handler=repr))
