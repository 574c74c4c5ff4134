"""deploy/emr, as far as it can be checked with no AWS account."""

import json
import os
import re
import secrets
import shutil
import site
import subprocess
import sys
import zipfile
from fnmatch import fnmatchcase
from pathlib import Path

import boto3
import botocore.session
import pytest
import yaml
from botocore.validate import validate_parameters
from helpers import BIN, ROOT, detailed_village
from moto import mock_aws
from schedules import example_schedule

from das import api
from das.files.places import folder_at
from das.store.group_lists import write_lists
from das.synth.groups import COLUMNS, made_up_lists
from deploy.emr import build, submit
from deploy.emr.template import PATH, read_template
from deploy.emr.workflow import emr_requests

BUCKETS = ("InputBucket", "WorkBucket", "StagingBucket", "LedgerBucket", "CodeBucket", "LogBucket")
RESOURCES = read_template()["Resources"]
DEFINITION = RESOURCES["Workflow"]["Properties"]["Definition"]
STATES = DEFINITION["States"]
FIRING = json.loads(RESOURCES["Schedule"]["Properties"]["Target"]["Input"])
CLUSTER, STEPS = emr_requests(DEFINITION, FIRING).values()
STEP = STEPS["Steps"][0]["HadoopJarStep"]


def requests_with(**parameters):
    return emr_requests(read_template(parameters)["Resources"]["Workflow"]["Properties"]["Definition"], FIRING)


def of_type(kind):
    return {name: each.get("Properties", {}) for name, each in RESOURCES.items() if each["Type"] == f"AWS::{kind}"}


def listed(value):
    return value if isinstance(value, list) else [value]


def statements(name, resources=RESOURCES):
    properties = resources[name]["Properties"]
    return [
        each for policy in properties.get("Policies", [properties]) for each in policy["PolicyDocument"]["Statement"]
    ]


def matching(name, effect, action, resource, resources=RESOURCES):
    """The statements that apply, if their conditions hold."""
    return [
        each
        for each in statements(name, resources)
        if each["Effect"] == effect
        and any(fnmatchcase(action, pattern) for pattern in listed(each["Action"]))
        and any(fnmatchcase(resource, pattern) for pattern in listed(each["Resource"]))
    ]


def check_against_model(service, operation, request):
    """botocore's own check covers names and types, but not choices or upper limits."""

    def walk(shape, value):
        limits = shape.metadata
        assert value in limits.get("enum", [value])
        if "max" in limits:
            assert (value if isinstance(value, int) else len(value)) <= limits["max"]
        if shape.type_name == "structure":
            for key, item in value.items():
                walk(shape.members[key], item)
        elif shape.type_name == "list":
            for item in value:
                walk(shape.member, item)
        elif shape.type_name == "map":
            for key, item in value.items():
                walk(shape.key, key)
                walk(shape.value, item)

    shape = botocore.session.get_session().get_service_model(service).operation_model(operation).input_shape
    validate_parameters(request, shape)
    walk(shape, request)


def test_the_template_passes_cfn_lint_and_can_be_deployed_without_a_bucket():
    done = subprocess.run([BIN / "cfn-lint", "--include-checks=I", "--", PATH], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert PATH.stat().st_size <= 51_200


def test_the_cluster_request_agrees_with_emr_and_step_functions():
    check_against_model("emr", "RunJobFlow", CLUSTER)
    assert (CLUSTER["ReleaseLabel"], CLUSTER["Applications"]) == ("emr-spark-8.1.0", [{"Name": "Spark"}])
    assert "Steps" not in CLUSTER
    assert CLUSTER["Instances"]["KeepJobFlowAliveWhenNoSteps"] is True
    assert 60 <= CLUSTER["AutoTerminationPolicy"]["IdleTimeout"] <= 604_800
    assert {"Key": "for-use-with-amazon-emr-managed-policies", "Value": "true"} in CLUSTER["Tags"]
    assert "Retry" not in STATES["CreateCluster"]
    assert requests_with(CoreNodes="7")["RunJobFlow"]["Instances"]["InstanceGroups"][1]["InstanceCount"] == 7


def test_the_step_agrees_with_emr_and_is_tried_once():
    check_against_model("emr", "AddJobFlowSteps", STEPS)
    assert (STEP["Jar"], STEP["Args"][0]) == ("command-runner.jar", "spark-submit")
    assert all(STEP["Args"])
    assert sum(map(len, [STEP["Jar"], *STEP["Args"]])) <= 10_240
    wanted = {"--deploy-mode=client", "--conf=spark.yarn.maxAppAttempts=1", "--conf=spark.speculation=false"}
    assert wanted <= set(STEP["Args"])


def paths_from(name):
    state = STATES[name]
    branches = [state, *state.get("Catch", ()), *state.get("Choices", ()), {"Next": state.get("Default")}]
    following = [branch["Next"] for branch in branches if branch.get("Next")]
    return [[name, *path] for each in following for path in paths_from(each)] or [[name]]


def test_every_way_through_the_workflow_terminates_its_cluster_and_notifies():
    paths = paths_from(DEFINITION["StartAt"])
    assert {name for path in paths for name in path} == set(STATES)
    for path in paths:
        assert "Run" not in path or "Terminate" in path[path.index("Run") :]
        assert path[-1] == "NotifySuccess" or path[-2:] == ["NotifyFailure", "Failed"]
    for name, call in (("CreateCluster", "createCluster.sync"), ("Run", "addStep.sync"), ("Terminate", "Cluster")):
        (catch,) = STATES[name]["Catch"]
        assert STATES[name]["Resource"].endswith(call)
        assert (catch["ErrorEquals"], list(catch["Assign"])) == (["States.ALL"], ["failure"])
    assert STATES["Outcome"]["Choices"] == [{"Condition": "{% $failure = '' %}", "Next": "NotifySuccess"}]
    assert "TimeoutSeconds" not in DEFINITION  # it cannot be caught, and would leave the cluster running
    assert "errorOutput.Cause" not in json.dumps(DEFINITION)
    assert set(re.findall(r"\$states\.input\.(\w+)", json.dumps(DEFINITION))) == set(FIRING)


def test_a_cluster_that_did_not_start_is_found_terminated_and_named():
    (catch,) = STATES["CreateCluster"]["Catch"]
    assert CLUSTER["Name"] == "<AWS::StackName>-<Execution>" and "$name" in catch["Assign"]["failure"]
    assert ["FindCluster", "WasCreated", "Terminate", "Outcome", "NotifyFailure", "Failed"] in paths_from(catch["Next"])
    assert "Clusters[Name = $name].Id" in STATES["FindCluster"]["Assign"]["cluster"]
    check_against_model(
        "emr", "ListClusters", dict.fromkeys(STATES["FindCluster"]["Arguments"], "2030-04-01T06:00:00Z")
    )
    assert matching("WorkflowRole", "Allow", "elasticmapreduce:ListClusters", "*")
    assert "$cluster" in STATES["NotifyFailure"]["Arguments"]["Message"]


def test_an_older_emr_release_can_be_chosen():
    allowed = read_template()["Parameters"]["ReleaseLabel"]["AllowedPattern"]
    labels = "emr-7.12.0", "emr-7.13.0", "emr-spark-8.0.0", "emr-spark-8.1.0"
    assert [bool(re.fullmatch(allowed, label)) for label in labels] == [False, True, True, True]
    assert requests_with(ReleaseLabel="emr-7.13.0")["RunJobFlow"]["ReleaseLabel"] == "emr-7.13.0"


def test_disks_traffic_and_logs_are_private():
    assert CLUSTER["SecurityConfiguration"] == "<SecurityConfiguration>"
    encryption = RESOURCES["SecurityConfiguration"]["Properties"]["SecurityConfiguration"]["EncryptionConfiguration"]
    assert encryption["EnableAtRestEncryption"] is encryption["EnableInTransitEncryption"] is True
    assert encryption["AtRestEncryptionConfiguration"] == {
        "S3EncryptionConfiguration": {"EncryptionMode": "SSE-KMS", "AwsKmsKey": "<ClusterKey.Arn>"},
        "LocalDiskEncryptionConfiguration": {
            "EncryptionKeyProviderType": "AwsKms",
            "AwsKmsKey": "<ClusterKey.Arn>",
            "EnableEbsEncryption": True,
        },
    }
    certificates = encryption["InTransitEncryptionConfiguration"]["TLSCertificateConfiguration"]
    assert certificates == {"CertificateProviderType": "PEM", "S3Object": "s3://<CodeBucket>/secrets/certificates.zip"}
    assert (CLUSTER["LogUri"], CLUSTER["LogEncryptionKmsKeyId"]) == ("s3://<LogBucket>/clusters/", "<ClusterKey.Arn>")
    assert CLUSTER["MonitoringConfiguration"]["S3LoggingConfiguration"]["LogTypeUploadPolicy"] == {
        "system-logs": "on-customer-s3only",
        "application-logs": "on-customer-s3only",
        "persistent-ui-logs": "disabled",
    }


def test_the_network_reaches_emr_and_the_stacks_buckets_but_not_the_internet():
    assert not [each for each in RESOURCES.values() if re.search("Gateway|::Route$|EIP", each["Type"])]
    assert "aws.api.<AWS::Region>.emr-service-cell01" in [
        each["ServiceName"] for each in of_type("EC2::VPCEndpoint").values()
    ]
    (rule,) = [
        rule for group in of_type("EC2::SecurityGroup").values() for rule in group.get("SecurityGroupIngress", ())
    ]
    assert (rule["FromPort"], rule["ToPort"], rule["CidrIp"]) == (443, 443, of_type("EC2::VPC")["Network"]["CidrBlock"])
    assert all(matching("S3Endpoint", "Allow", "s3:PutObject", f"<{bucket}.Arn>/x") for bucket in BUCKETS)
    assert not matching("S3Endpoint", "Allow", "s3:PutObject", "arn:aws:s3:::aws157-logs-prod-<AWS::Region>/x")


def test_buckets_are_private_encrypted_and_kept():
    buckets, keys = of_type("S3::Bucket"), {}
    assert set(buckets) == set(BUCKETS)
    for name, bucket in buckets.items():
        (rule,) = bucket["BucketEncryption"]["ServerSideEncryptionConfiguration"]
        keys[name] = rule["ServerSideEncryptionByDefault"]["KMSMasterKeyID"]
        assert list(bucket["PublicAccessBlockConfiguration"].values()) == [True] * 4
        assert RESOURCES[f"{name}Policy"]["Properties"]["Bucket"] == f"<{name}>"
        assert {each["Effect"] for each in statements(f"{name}Policy")} == {"Deny"}
        (denial,) = matching(f"{name}Policy", "Deny", "s3:ListBucket", f"<{name}.Arn>")
        assert denial["Condition"] == {"Bool": {"aws:SecureTransport": "false"}}
        if name != "LedgerBucket":
            assert "AbortIncompleteMultipartUpload" in bucket["LifecycleConfiguration"]["Rules"][0]
    assert [name for name, key in keys.items() if key == "<ConfidentialKey.Arn>"] == ["InputBucket", "WorkBucket"]
    for name in (*buckets, *of_type("S3::BucketPolicy"), *of_type("KMS::Key")):
        assert RESOURCES[name]["DeletionPolicy"] == "RetainExceptOnCreate"


def test_only_the_cluster_reads_records_and_run_keys_and_no_old_key_is_kept():
    resources = read_template({"CustodianRoleArn": "custodian"})["Resources"]

    def readers(bucket, key):
        denials = matching(f"{bucket}Policy", "Deny", "s3:GetObject", f"<{bucket}.Arn>/{key}", resources)
        spared = [each["Condition"].get("ArnNotEquals") for each in denials]
        return set.intersection(*(set(listed(each["aws:PrincipalArn"])) for each in spared if each))

    assert readers("InputBucket", "deliveries/d/n/persons.csv") == {"<NodeRole.Arn>"}
    assert readers("WorkBucket", "work/d/n/p/key.json") == {"<NodeRole.Arn>"}
    assert readers("WorkBucket", "work/d/n/p/counts/x") == {"<NodeRole.Arn>"}
    assert readers("WorkBucket", "work/d/n/p/diagnostics/x.csv") == {"<NodeRole.Arn>", "custodian"}
    work = of_type("S3::Bucket")["WorkBucket"]
    assert "VersioningConfiguration" not in work
    assert "Expir" not in json.dumps(work)
    denials = matching("WorkBucketPolicy", "Deny", "s3:PutBucketVersioning", "<WorkBucket.Arn>")
    assert any("Condition" not in each for each in denials)


def test_the_ledger_is_append_only_for_everyone():
    def conditions(action):
        denials = matching("LedgerBucketPolicy", "Deny", action, "<LedgerBucket.Arn>/ledger/d/00000000.json")
        return [each.get("Condition") for each in denials if each["Principal"] == "*"]

    assert None in conditions("s3:DeleteObject")
    assert None in conditions("s3:DeleteObjectVersion")
    assert {"Null": {"s3:if-none-match": "true"}} in conditions("s3:PutObject")


def test_roles_have_no_more_than_they_need():
    holders = [*of_type("IAM::Role"), *of_type("IAM::ManagedPolicy")]

    def able(action, resource):
        return {name for name in holders if matching(name, "Allow", action, resource)}

    assert able("s3:GetObject", "<InputBucket.Arn>/deliveries/x") == {"NodeRole"}
    assert able("s3:PutObject", "<InputBucket.Arn>/deliveries/x") == {"ProducerPolicy"}
    assert able("s3:PutObject", "<CodeBucket.Arn>/builds/x") == set()
    assert able("s3:DeleteObject", "<LedgerBucket.Arn>/ledger/x") == set()
    assert able("kms:Decrypt", "<ConfidentialKey.Arn>") == {"NodeRole", "ProducerPolicy", "CustodianPolicy"}
    assert able("iam:PassRole", "<NodeRole.Arn>") == {"ServiceRole", "WorkflowRole"}
    cleanup = "role/aws-service-role/elasticmapreduce.amazonaws.com/AWSServiceRoleForEMRCleanup"
    assert able("iam:CreateServiceLinkedRole", f"arn:aws:iam::<AWS::AccountId>:{cleanup}") == {"WorkflowRole"}
    for each in (each for name in holders for each in statements(name)):
        assert not any(action.endswith(":*") for action in listed(each["Action"]))
        assert each["Resource"] != "*" or "Condition" in each


def test_a_dry_run_without_a_stack_prints_the_requests(capsys, monkeypatch):
    monkeypatch.delattr(boto3, "Session")
    assert submit.main(["--dry-run", "--delivery", "census/first", "--schedule", "redo"]) == 0
    shown = json.loads(capsys.readouterr().out)
    check_against_model("stepfunctions", "StartExecution", shown["StartExecution"])
    assert shown["RunJobFlow"] == CLUSTER
    assert shown["AddJobFlowSteps"]["Steps"][0]["HadoopJarStep"]["Args"][-2:] == [
        "schedule.path=s3://<CodeBucket>/schedules/redo.yaml",
        "schedule.delivery=census/first",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name the stack with --stack"),
        (["--dry-run", "--delivery", "census"], "Give DATASET/NAME"),
        (["--dry-run", "--schedule", "s3://code/a.yaml"], "for schedules/NAME.yaml"),
    ],
)
def test_submit_refuses_bad_arguments(capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        submit.main(arguments)
    assert message in capsys.readouterr().err


@pytest.fixture
def deployed():
    """Stand-ins in moto for a stack with three core nodes, and for one that has nothing to do with das."""
    with mock_aws():
        states = boto3.client("stepfunctions")
        definition = read_template({"CoreNodes": "3"})["Resources"]["Workflow"]["Properties"]["Definition"]
        workflow = states.create_state_machine(
            name="das", definition=json.dumps(definition), roleArn="arn:aws:iam::123456789012:role/workflow"
        )["stateMachineArn"]
        for name, output in (("das", "Workflow"), ("other", "Queue")):
            body = json.dumps({"Resources": {}, "Outputs": {output: {"Value": workflow}}})
            boto3.client("cloudformation").create_stack(StackName=name, TemplateBody=body)
        yield states, workflow


def test_submit_starts_what_the_schedule_starts(deployed, capsys, monkeypatch):
    states, workflow = deployed
    assert submit.main(["--stack", "das", "--dry-run"]) == 0
    assert json.loads(capsys.readouterr().out)["RunJobFlow"]["Instances"]["InstanceGroups"][1]["InstanceCount"] == 3
    assert not states.list_executions(stateMachineArn=workflow)["executions"]

    assert submit.main(["--stack", "das"]) == 0
    assert json.loads(states.describe_execution(executionArn=capsys.readouterr().out.strip())["input"]) == FIRING
    assert RESOURCES["Schedule"]["Properties"]["Target"]["Arn"] == read_template()["Outputs"]["Workflow"]["Value"]

    monkeypatch.setattr(submit, "sleep", lambda _: states.stop_execution(executionArn=capsys.readouterr().out.strip()))
    assert submit.main(["--stack", "das", "--wait"]) == 1
    assert "ABORTED" in capsys.readouterr().err

    for stack, message in (("missing", "There is no stack missing in us-east-1"), ("other", "has no workflow")):
        assert submit.main(["--stack", stack]) == 2
        assert message in capsys.readouterr().err


def test_the_build_asks_for_pinned_wheels_that_amazon_linux_can_load(tmp_path, monkeypatch, capsys):
    calls = []

    def pip(command, **_):
        calls.append(command)
        Path(next(part for part in command if part.endswith("/wheels")).partition("=")[2]).mkdir(
            exist_ok=True, parents=True
        )
        return subprocess.CompletedProcess(command, 0 if len(calls) <= 2 else 1)

    monkeypatch.setattr(subprocess, "run", pip)
    monkeypatch.setattr(build, "PYTHON", sys.version_info[:2])
    arguments = ["--architecture", "aarch64", "--output", str(tmp_path)]
    assert build.main(arguments) == 0
    folder = tmp_path / capsys.readouterr().out.strip()
    for action in CLUSTER["BootstrapActions"]:
        assert (folder / Path(action["ScriptBootstrapAction"]["Path"]).name).is_file()
    assert all(f"--constraint={ROOT}/constraints.txt" in call for call in calls)
    assert {"--platform=manylinux_2_34_aarch64", "--platform=manylinux2014_aarch64"} <= set(calls[1])
    assert [name for name in ("numba", "pyspark") if any(part.startswith(name) for part in calls[1])] == ["numba"]

    assert build.main(arguments) == 1
    assert "`pip wheel` failed" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [folder]
    monkeypatch.setattr(build, "PYTHON", (3, 0))
    assert build.main(arguments) == 1
    assert "Run: python3.11" in capsys.readouterr().err


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_a_node_outlives_the_longest_execution_and_no_more(tmp_path):
    script(tmp_path / "sudo", 'echo "$@"')
    (tmp_path / "awk").symlink_to(shutil.which("awk"))
    arguments = CLUSTER["BootstrapActions"][0]["ScriptBootstrapAction"]["Args"]
    said = subprocess.check_output([ROOT / "deploy/emr/node/deadline.sh", *arguments], env={"PATH": str(tmp_path)})
    assert said == b"shutdown --poweroff +450\n"
    assert STATES["Run"]["TimeoutSeconds"] == "{% 6 * 3600 %}"
    assert STATES["CreateCluster"]["TimeoutSeconds"] + 6 * 3600 + STATES["AwaitLogs"]["Seconds"] < 450 * 60


RECORDER = """
import json, os, botocore.handlers
def record(params, model, **_):
    for each in params["Delete"]["Objects"] if "Delete" in params else [params]:
        with open(os.environ["S3_CALLS"], "a") as log:
            log.write(json.dumps([model.name, params["Bucket"], each.get("Key"), params.get("IfNoneMatch")]) + "\\n")
botocore.handlers.BUILTIN_HANDLERS.append(("before-parameter-build.s3", record))
"""


def upload_build(folder, architecture=None):
    """In place of the real wheels, one that borrows this environment, kernels and all, and notes each call to S3."""
    (folder / "code/builds/b/wheels").mkdir(parents=True)
    with zipfile.ZipFile(folder / "code/builds/b/wheels/borrowed-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("borrowed.pth", f"import site; site.addsitedir({site.getsitepackages()[0]!r}); import recorder")
        wheel.writestr("recorder.py", RECORDER)
        wheel.writestr("borrowed-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: borrowed\nVersion: 1\n")
        wheel.writestr("borrowed-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("borrowed-1.dist-info/RECORD", "")
    build.complete(folder / "code/builds/b", architecture or os.uname().machine)
    (folder / "code/builds/b/python").chmod(0o644)  # as it would come from S3
    return folder / "code/builds/b"


def install(folder):
    """Run the bootstrap action with its own arguments, where `folder` stands for both S3 and /opt."""
    tools = folder / "tools"
    tools.mkdir()
    script(tools / "sudo", '[ "$1" = install ] && exec "$@"')
    script(
        tools / "aws",
        f'while [ $# -gt 2 ]; do shift; done; from="{folder}/${{1#s3://}}"\n'
        'case $from in */) cp -R "$from". "$2";; *) cp "$from" "$2";; esac',
    )
    script(tools / "python3.11", f'exec "{sys.executable}" "$@"')
    parameters = {"CodeBucket": "code", "Build": "b", "GurobiLicence": "true", "AWS::Region": "us-east-1"}
    action = requests_with(**parameters)["RunJobFlow"]["BootstrapActions"][1]["ScriptBootstrapAction"]
    command = [
        "bash",
        action["Path"].replace("s3:/", str(folder)),
        *(a.replace("/opt", str(folder)) for a in action["Args"]),
    ]
    return subprocess.run(
        command, env=os.environ | {"PATH": f"{tools}:{os.environ['PATH']}"}, capture_output=True, text=True
    )


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the nodes' scripts use GNU tools")


@on_linux
def test_a_node_refuses_half_an_upload_or_another_architecture(tmp_path):
    (upload_build(tmp_path / "half") / "scheduled.py").unlink()
    upload_build(tmp_path / "alien", "riscv64")
    for name, message in (("half", "Upload the whole build again"), ("alien", "the build is for riscv64")):
        done = install(tmp_path / name)
        assert done.returncode == 1
        assert message in done.stderr


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """What stands for /opt once das is installed."""
    folder = tmp_path_factory.mktemp("node")
    upload_build(folder)
    (folder / "code/secrets").mkdir()
    (folder / "code/secrets/gurobi.lic").write_text("# no licence\n")
    done = install(folder)
    assert done.returncode == 0, done.stderr
    return folder


@on_linux
def test_a_nodes_python_has_a_region_a_kernel_cache_and_the_licence(node):
    show = "import os; print(*map(os.environ.get, ('AWS_DEFAULT_REGION', 'NUMBA_CACHE_DIR', 'GRB_LICENSE_FILE')))"
    said = subprocess.check_output([node / "das/python", "-c", show], env={"PATH": os.defpath}, text=True)
    region, cache, licence = said.split()
    assert region == "us-east-1"
    assert Path(cache).parent.stat().st_mode & 0o7777 == 0o1777
    assert Path(licence).read_text() == "# no licence\n"
    assert CLUSTER["BootstrapActions"][1]["ScriptBootstrapAction"]["Args"][-1] == "none"


ACTIONS = {"HeadObject": "GetObject", "ListObjectsV2": "ListBucket", "DeleteObjects": "DeleteObject"}


@on_linux
@pytest.mark.spark
def test_the_step_runs_the_example_schedule_with_only_what_its_role_allows(node, s3, tmp_path):
    buckets = {name: f"{name.lower()}-{secrets.token_hex(4)}" for name in BUCKETS}
    for name in buckets.values():
        s3.create_bucket(Bucket=name)
    outputs = {name.lower(): each["Value"] for name, each in read_template(buckets)["Outputs"].items()}
    write_lists(folder_at(f"{outputs['code']}/groups"), made_up_lists())
    schedule = example_schedule(tmp_path, lists=f"{outputs['code']}/groups")
    schedule |= {key: outputs[key] for key in schedule if key != "runs"}
    products = ("pl94_persons_tuned", "pl94_units", "dhc_persons_tuned", "ddhc_a")  # one of each sort, to save time
    schedule["runs"] = [run for run in schedule["runs"] if run["product"] in products]
    s3.put_object(Bucket=buckets["CodeBucket"], Key="schedules/default.yaml", Body=yaml.safe_dump(schedule))
    tables = detailed_village()
    tables["persons"] = tables["persons"].assign(**dict.fromkeys(COLUMNS, made_up_lists()["codes"][0]))
    files = {f"{name}.parquet": rows.to_parquet(index=False) for name, rows in tables.items()} | {"_COMPLETE": b""}
    for name, body in files.items():
        s3.put_object(Bucket=buckets["InputBucket"], Key=f"deliveries/census/first/{name}", Body=body)
    account = (f"ledger.path={outputs['ledger']}", "dataset.id=census")
    api.ledger(*account, "ledger.cap_rho=14")

    program, *arguments = requests_with(**buckets)["AddJobFlowSteps"]["Steps"][0]["HadoopJarStep"]["Args"]
    arguments = [each.replace("=yarn", "=local[2]").replace("/opt/", f"{node}/") for each in arguments]
    local = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "NUMBA_CACHE_DIR": "",  # keep the checkout's compiled kernels
        "S3_CALLS": str(tmp_path / "calls"),
    }
    done = subprocess.run([program, *arguments], env=os.environ | local, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    for product in products:
        found = s3.get_object(Bucket=buckets["StagingBucket"], Key=f"releases/census/first/{product}/manifest.json")
        assert json.load(found["Body"])["private"] is True
    assert "Contents" not in s3.list_objects_v2(Bucket=buckets["WorkBucket"])

    names, written = {bucket: name for name, bucket in buckets.items()}, set()
    for operation, bucket, key, if_none_match in map(json.loads, (tmp_path / "calls").read_text().splitlines()):
        resource = f"<{names[bucket]}.Arn>" + (f"/{key}" if key else "")
        if (operation, key) == ("HeadObject", "public/plan.json"):  # a look for an enclosing release, which may fail
            continue
        assert matching("NodeRole", "Allow", f"s3:{ACTIONS.get(operation, operation)}", resource), (operation, resource)
        if operation == "PutObject":
            assert names[bucket] != "LedgerBucket" or if_none_match == "*"
            written.add(resource)
    work = "<WorkBucket.Arn>/work/census/first/dhc_persons_tuned"
    assert f"{work}/key.json" in written  # the names that the bucket's policy guards
    assert any(resource.startswith(f"{work}/counts/") for resource in written)
