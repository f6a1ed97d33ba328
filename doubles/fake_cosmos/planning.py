"""Cross-partition queries that the SDK runs from a plan.

A plan names the queries to send next. Here each is the original text under a comment that says which step it is.
"""

import json

from . import charges
from .compiler import is_call
from .query import Result
from .values import UNDEFINED
from .wire import Refusal

MARK = "--step "
_PLACEHOLDER = "{documentdb-formattablehybridsearchquery-%s}"  # The SDK fills these in from the statistics.


def needs_plan(query):
    select = query.select
    return bool(select.distinct or select.order or select.rank or select.limit or query.is_aggregate)


def plan(query):
    if query.is_aggregate and not query.select.is_value:
        raise Refusal("A cross-partition query supports aggregates only as SELECT VALUE.")
    return {
        "partitionedQueryExecutionInfoVersion": 2,
        "queryRanges": [{"min": "", "max": "FF", "isMinInclusive": True, "isMaxInclusive": False}],
        "queryInfo": None if query.components else _plain_plan(query),
        "hybridSearchQueryInfo": _hybrid_plan(query) if query.components else None,
    }


def _plain_plan(query):
    has_offset = query.offset is not None
    return {
        "distinctType": "Unordered" if query.select.distinct else "None",
        "top": None if has_offset else query.limit,
        "offset": query.offset,
        "limit": query.limit if has_offset else None,
        "orderBy": [] if query.is_aggregate else [_direction(descending) for _, descending in query.order],
        "aggregates": [],  # The only partition's aggregate is already the total.
        "hasSelectValue": query.select.is_value,
        "hasNonStreamingOrderBy": query.by_vector,
        "rewrittenQuery": f'{MARK}["rows"]\n{query.text}',
    }


def _hybrid_plan(query):
    searches = [is_call(node, "FULLTEXTSCORE") for node in query.components]
    documents = _PLACEHOLDER % "totaldocumentcount" if any(searches) else 0
    statistics = ",".join(
        f"[{_PLACEHOLDER % f'totalwordcount-{index}'},{_PLACEHOLDER % f'hitcountsarray-{index}'}]" if search else "null"
        for index, search in enumerate(searches)
    )
    return {
        "globalStatisticsQuery": f'{MARK}["statistics"]\n{query.text}',
        "requiresGlobalStatistics": any(searches),
        "skip": query.offset,
        "take": query.limit,
        "componentWeights": query.weights,
        "componentQueryInfos": [
            {
                "orderBy": [_direction(query.descends(node))],
                "orderByExpressions": ["score"],
                "hasNonStreamingOrderBy": True,
                "rewrittenQuery": f'{MARK}["component",{index},{documents},[{statistics}]]\n{query.text}',
            }
            for index, node in enumerate(query.components)
        ],
    }


def _direction(descending):
    return "Descending" if descending else "Ascending"


def split_step(body):
    """The step of a plan that a request asks for, if any, and the request as first sent."""
    text = body.get("query")
    if not (isinstance(text, str) and text.startswith(MARK + '["')):
        return None, body
    comment, _, text = text.partition("\n")
    return json.loads(comment.removeprefix(MARK)), body | {"query": text}


def run_step(step, query, items):
    name, *arguments = step
    return {"rows": _rows, "statistics": _statistics, "component": _component}[name](query, items, *arguments)


def _rows(query, items):
    result = query.run(items, skip=False)
    if query.is_aggregate or not query.order:
        return result

    def with_sort_values(item):
        if (row := query.row(item)) is UNDEFINED:
            return UNDEFINED
        values = [value(item) for value, _ in query.order]
        order = [{} if value is UNDEFINED else {"item": value} for value in values]
        return {"_rid": item.document["_rid"], "orderByItems": order, "payload": row}

    return Result(result.entries, result.charge, with_sort_values)


def _statistics(query, items):
    """Counts over the whole physical partition, whatever the filter: other users' words shift the scores."""
    statistics = []
    for node in query.components:
        if is_call(node, "FULLTEXTSCORE"):
            path, phrases = query.compiler.search_terms(node)
            texts = [item.text(path) for item in items]
            hits = [sum(1 for text in texts if text.count(phrase)) for phrase in phrases]
            statistics.append({"totalWordCount": sum(len(text.tokens) for text in texts), "hitCounts": hits})
    row = {"documentCount": len(items), "fullTextStatistics": statistics}
    return Result([row], charges.scan(sum(sum(entry["hitCounts"]) for entry in statistics)))


def _component(query, items, index, documents, statistics):
    """The best candidates by one score, twice as many as asked for, each with all its scores."""
    scorers = [query.scorer(node, documents, counts) for node, counts in zip(query.components, statistics, strict=True)]
    matches, charge = query.filter(items)
    matches.sort(key=scorers[index], reverse=query.descends(query.components[index]))
    rows = [
        {"_rid": item.document["_rid"], "payload": {"payload": row, "componentScores": [s(item) for s in scorers]}}
        for item in matches[: 2 * ((query.offset or 0) + query.limit)]
        if (row := query.project(item)) is not UNDEFINED
    ]
    return Result(rows, charge)
