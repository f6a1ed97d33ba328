name: Emulator

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  contract:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Start the emulator
        run: docker compose up --detach
      - name: Install
        run: pip install -e ".[dev]"
      - name: Wait for the emulator
        run: curl --fail --silent --show-error --retry 90 --retry-delay 2 --retry-all-errors http://127.0.0.1:8080/ready
      - name: Run the contract suite, the provider's tests and the check
        env:
          COSMOS_TEST_EMULATOR: http://127.0.0.1:8081
        run: pytest tests/stores/test_contract.py tests/agents/test_provider.py tests/infra/test_real_check.py -k emulator
      - name: Show the emulator's log
        if: failure()
        run: docker compose logs
