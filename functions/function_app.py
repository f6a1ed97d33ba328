"""Learning on Azure Functions, for apps that run with `worker=False`. See docs/guide/azure.md."""

import logging
from functools import cache

import azure.functions as func

from cosmos_memory_provider import StandaloneWorker

app = func.FunctionApp()
logger = logging.getLogger("memory_worker")

# The host collects every log at INFO, at which the SDKs write a line for each request.
for name in ("azure.core", "azure.cosmos", "azure.identity", "httpx", "httpx2"):
    logging.getLogger(name).setLevel(logging.WARNING)


@cache
def worker() -> StandaloneWorker:
    """One for the life of the process. If your apps' `Policy` has a `screen` or a `mask`, pass it to `from_env` too."""
    return StandaloneWorker.from_env()


@app.cosmos_db_trigger(
    arg_name="documents",
    connection="COSMOS",
    database_name="%COSMOS_DATABASE%",
    container_name="%COSMOS_CONTAINER%",
    lease_container_name="leases",
    feed_poll_delay=60_000,  # milliseconds; what a user says in a thread meanwhile shares one model call
    max_items_per_invocation=500,
)
@app.retry(strategy="fixed_delay", max_retry_count="3", delay_interval="00:00:10")
async def learn(documents: func.DocumentList) -> None:
    """Learn what has just been said. Raising asks the host for a retry; after the last one, `sweep` takes over."""
    outcome = await worker().deliver(documents)
    if outcome.left:
        raise RuntimeError(f"Work is left for {outcome.left} of {outcome.users} users.")


@app.timer_trigger(arg_name="timer", schedule="0 */5 * * * *")
async def sweep(timer: func.TimerRequest) -> None:
    """Learn guidelines, and whatever the feed missed or gave up on."""
    outcome = await worker().sweep()
    level = logging.WARNING if outcome.left else logging.INFO
    logger.log(level, "The sweep found work for %d users, and left some for %d.", outcome.users, outcome.left)
