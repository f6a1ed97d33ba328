"""Scoring memory on labelled conversations, for `cosmos-memory eval` and the benchmarks."""
