"""The requests that the workflow makes of EMR, worked out from its definition."""

import re
from collections.abc import Mapping
from typing import Any


def emr_requests(definition: Mapping[str, Any], given: Mapping[str, str]) -> dict[str, Any]:
    """For an execution whose input is `given`, by the name of EMR's operation."""
    variables = {**given, "cluster": "<ClusterId>", "states.context.Execution.Name": "<Execution>"}
    variables["name"] = _filled(definition["States"]["ReadInput"]["Assign"].get("name", ""), variables)
    cluster, run = (_filled(definition["States"][state]["Arguments"], variables) for state in ("CreateCluster", "Run"))
    return {"RunJobFlow": cluster, "AddJobFlowSteps": {"JobFlowId": run["ClusterId"], "Steps": [run["Step"]]}}


def _filled(node: Any, variables: Mapping[str, str]) -> Any:
    if isinstance(node, dict):
        return {key: _filled(value, variables) for key, value in node.items()}
    if isinstance(node, list):
        return [_filled(item, variables) for item in node]
    if isinstance(node, str) and (expression := re.fullmatch(r"\{% (.*) %\}", node)):
        return _value(expression[1], variables)
    return node


def _value(expression: str, variables: Mapping[str, str]) -> str | int:
    """The little JSONata that the requests use: a whole number, or quoted text and variables joined by &."""
    if expression.isdigit():
        return int(expression)
    terms = expression.split(" & ")
    return "".join(variables[term[1:]] if term.startswith("$") else term.strip("'") for term in terms)
