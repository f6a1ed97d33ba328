"""Stand-ins for the services and models, which the tests and the benchmarks share."""
