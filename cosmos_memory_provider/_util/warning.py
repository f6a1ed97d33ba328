"""Warnings about a program's set-up, which would otherwise be logged on every run."""

import logging
from functools import lru_cache

logger = logging.getLogger(__name__)


@lru_cache(maxsize=1024)
def warn_once(advice: str) -> None:
    logger.warning(advice)
