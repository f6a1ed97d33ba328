"""The benchmarks' tests are kept from real accounts as the others are."""

from tests.conftest import _no_real_services  # noqa: F401
