"""The way to the emulator and to a live account, proved by pointing it at the double."""

import json
import os
import re
import sys

import pytest
import yaml
from azure.cosmos import CosmosClient, PartitionKey

from cosmos_memory_provider.stores.cosmos.container import definition
from doubles.fake_cosmos import KEY, FakeCosmos

from ..real_cosmos import CONTAINER, DIMENSIONS, SUITES, TARGETS
from .tools import ROOT, program, run

WORKFLOW = ROOT / ".github" / "workflows" / "emulator.yml"


def outcomes(selection, **variables):
    """Run the suites as a person would. Returns the count of each outcome, and the report."""
    unset = dict.fromkeys([*TARGETS.values(), "COSMOS_TEST_KEY", "COSMOS_TEST_DATABASE", "PYTEST_ADDOPTS"], "")
    done = run(
        sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider", *SUITES, "-k", selection, **unset | variables
    )
    counts = re.findall(r"(\d+) (passed|failed|skipped|xfailed|xpassed|error)", done.stdout.splitlines()[-1])
    return {outcome: int(count) for count, outcome in counts}, done.stdout


def test_an_emulator_with_known_gaps_passes_and_the_live_account_is_skipped_with_the_reason(cosmos):
    cosmos.batch_conditions = False
    cosmos.fail(400, times=None, on=lambda request: b"fullTextIndexes" in request.raw)
    cosmos.fail(500, times=None, on=lambda request: b"FullTextContains" in request.raw)

    counts, report = outcomes("emulator or live", COSMOS_TEST_EMULATOR=cosmos.url)

    assert set(counts) == {"passed", "xfailed", "xpassed", "skipped"}, report
    assert counts["passed"] > counts["skipped"]  # the provider's tests ran too
    assert "may lack full-text search" in report
    assert "COSMOS_TEST_ENDPOINT is not set" in report
    assert [each["id"] for each in cosmos.documents("ai_memory", CONTAINER)] == ["about"]


def test_a_live_account_is_excused_nothing(cosmos):
    cosmos.full_text = False

    counts, report = outcomes("live and any_word", COSMOS_TEST_ENDPOINT=cosmos.url, COSMOS_TEST_KEY=KEY)

    assert set(counts) == {"failed"}, report


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for az is a shell script")
@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
def test_a_keyless_account_is_reached_as_whoever_signed_in_to_az(tmp_path):
    token = {"accessToken": "not-a-real-token", "expires_on": 4_000_000_000}
    (tmp_path / "az").write_text(f"#!/bin/sh\necho '{json.dumps(token)}'\n")
    (tmp_path / "az").chmod(0o755)
    with FakeCosmos(tls=True) as cosmos:
        policies = definition(CONTAINER, DIMENSIONS)
        with CosmosClient(cosmos.url, KEY, connection_verify=False) as client:
            client.create_database("other").create_container(
                CONTAINER,
                PartitionKey("/pk"),
                default_ttl=-1,
                indexing_policy=policies["indexingPolicy"],
                vector_embedding_policy=policies["vectorEmbeddingPolicy"],
                full_text_policy=policies["fullTextPolicy"],
            )
        cosmos.requests.clear()

        counts, report = outcomes(
            "live and (every_case or (comes_back and test_contract))",
            COSMOS_TEST_ENDPOINT=cosmos.url,
            COSMOS_TEST_DATABASE="other",
            PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        )

    assert counts == {"passed": 2}, report
    # The client that made the container may still have been checking the account's health, with its key.
    signed = {request.headers["Authorization"] for request in cosmos.requests if request.kind != "meta"}
    assert [token["accessToken"] in each for each in signed] == [True]


def test_the_workflows_lint():
    done = run(program("actionlint"), *WORKFLOW.parent.glob("*.yml"))

    assert done.returncode == 0, done.stdout + done.stderr


def test_the_workflow_runs_every_suite_on_the_port_that_compose_opens():
    [job] = yaml.safe_load(WORKFLOW.read_text())["jobs"].values()
    [step] = [each for each in job["steps"] if "pytest" in each.get("run", "")]
    emulator = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["cosmos"]

    assert re.search(r":vnext-EN\d{8}$", emulator["image"])
    assert set(SUITES) <= set(step["run"].split())
    assert f"{step['env'][TARGETS['emulator']].removeprefix('http://')}:8081" in emulator["ports"]
