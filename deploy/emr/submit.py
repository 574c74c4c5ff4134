"""Start a run on demand, through the workflow that the schedule starts."""

import argparse
import json
import re
import secrets
import sys
from collections.abc import Callable, Sequence
from time import gmtime, sleep, strftime
from typing import Any

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from .template import read_template
from .workflow import emr_requests

POLL_SECONDS = 30
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"  # nothing that would need quoting in a key=value argument


class WrongStack(Exception):
    pass


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    given = {"schedule": options.schedule, "delivery": options.delivery or "null"}
    if not options.stack:
        _show("<Workflow>", read_template()["Resources"]["Workflow"]["Properties"]["Definition"], given)
        return 0
    try:
        session = boto3.Session(region_name=options.region)
        workflow, states = _workflow_of(session, options.stack), session.client("stepfunctions")
        if options.dry_run:
            _show(workflow, json.loads(states.describe_state_machine(stateMachineArn=workflow)["definition"]), given)
            return 0
        execution = states.start_execution(**_start_request(workflow, given))["executionArn"]
        print(execution, flush=True)
        return _wait(states, execution) if options.wait else 0
    except WrongStack as error:
        print(f"submit: {error}", file=sys.stderr)
        return 2
    except (BotoCoreError, ClientError) as error:
        print(f"submit: {error}\nCheck --region, and that your role has the stack's OperatorPolicy.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("submit: interrupted. A run that has started goes on.", file=sys.stderr)
        return 1


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m deploy.emr.submit", description=__doc__)
    parser.add_argument("--stack", help="the CloudFormation stack's name")
    parser.add_argument("--region", help="default: that of your AWS configuration")
    parser.add_argument(
        "--schedule",
        type=_shaped(_NAME, "NAME, for schedules/NAME.yaml in the code bucket"),
        default="default",
        help="run schedules/SCHEDULE.yaml of the code bucket (default: default)",
    )
    parser.add_argument(
        "--delivery",
        type=_shaped(f"{_NAME}/{_NAME}", "DATASET/NAME"),
        help="DATASET/NAME (default: the one marked complete last)",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--wait", action="store_true", help="wait for the end, and exit 1 unless the run succeeds")
    mode.add_argument(
        "--dry-run",
        action="store_true",
        help="print the requests and start nothing; without --stack, from the template, with no call to AWS",
    )
    options = parser.parse_args(arguments)
    if not options.stack and not options.dry_run:
        parser.error("name the stack with --stack, or see what would be sent with --dry-run")
    return options


def _shaped(pattern: str, form: str) -> Callable[[str], str]:
    def checked(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(f"{text!r} will not do. Give {form}, in letters, digits and _ . -")
        return text

    return checked


def _workflow_of(session: Any, name: str) -> str:
    try:
        stack = session.client("cloudformation").describe_stacks(StackName=name)["Stacks"][0]
    except ClientError as error:
        if error.response["Error"]["Code"] != "ValidationError":
            raise
        raise WrongStack(f"There is no stack {name} in {session.region_name}. Check --stack and --region.") from None
    outputs = {output["OutputKey"]: output["OutputValue"] for output in stack.get("Outputs", ())}
    if "Workflow" not in outputs:
        raise WrongStack(
            f"The stack {name} ({stack['StackStatus']}) has no workflow. Name one that was deployed in full from "
            "deploy/emr/template.yaml."
        )
    return outputs["Workflow"]


def _start_request(workflow: str, given: dict[str, str]) -> dict[str, str]:
    """With a name, a call that boto3 repeats starts only one execution."""
    name = f"on-demand-{strftime('%Y%m%dT%H%M%SZ', gmtime())}-{secrets.token_hex(3)}"
    return {"stateMachineArn": workflow, "name": name, "input": json.dumps(given)}


def _show(workflow: str, definition: dict[str, Any], given: dict[str, str]) -> None:
    print(json.dumps({"StartExecution": _start_request(workflow, given), **emr_requests(definition, given)}, indent=2))


def _wait(states: Any, execution: str) -> int:
    while (found := states.describe_execution(executionArn=execution))["status"] == "RUNNING":
        sleep(POLL_SECONDS)
    if found["status"] == "SUCCEEDED":
        return 0
    print(f"submit: {found['status']}. {found.get('cause', '')}\nSee Failures in docs/emr.md.", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
