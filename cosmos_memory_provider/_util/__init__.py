"""Small helpers that know nothing of memory: argument checks, tasks and telemetry."""
