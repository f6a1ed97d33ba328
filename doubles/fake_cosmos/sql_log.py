"""Append each SQL text that arrives to the file that `FAKE_COSMOS_SQL_LOG` names, for another parser to check."""

import json
import os
from functools import cache

VARIABLE = "FAKE_COSMOS_SQL_LOG"


def note(text):
    if path := os.environ.get(VARIABLE):
        _append_once(path, json.dumps(text))


@cache
def _append_once(path, line):
    with open(path, "a", encoding="utf-8") as file:
        file.write(line + "\n")
