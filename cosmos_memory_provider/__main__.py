"""`python -m cosmos_memory_provider` is the `cosmos-memory` command."""

from .cli import main

raise SystemExit(main())
