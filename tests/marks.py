"""Run a test on one store. Without a mark, a test that uses `backend` runs on both."""

import pytest

on_sqlite = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
on_cosmos = pytest.mark.parametrize("backend", ["cosmos"], indirect=True)
