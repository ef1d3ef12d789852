"""The one function, queue and schedule that all syncs share."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hubwire.catalog import ledger, old_journal
from hubwire.clients.ecs import sync_definition
from hubwire.config.document import KeyPath
from hubwire.config.sync_file import SOURCE, RunLimits, Size, SyncFile
from hubwire.core.errors import Problem
from hubwire.core.names import slug
from hubwire.jobs.sync.run import GRACE
from hubwire.jobs.sync.state import BLOB_PREFIX, KEY_PREFIX
from hubwire.stack import needs
from hubwire.stack.cfn import NOTHING, Condition, Json, Parts, allow, attribute, ref, resource, sub, when
from hubwire.stack.cluster import NETWORK_ACTIONS, stack_access
from hubwire.stack.fargate import TaskDefinition, Tasks
from hubwire.stack.shared import (
    by_slug,
    common_variables,
    function,
    grants,
    on_state,
    own_secret,
    queue,
    schedule,
)

MAX_OWN_SECRETS = 20
"""Their names go into the function's environment, which holds 4 KB."""
_SAVED_TIMEOUT = int(RunLimits().duration) + GRACE
_DISPATCH_TIMEOUT, _DISPATCH_MEMORY = 120, 512
"""What a sync on Fargate needs of the function, which only starts and watches its task."""
_TASK_MODULE = "hubwire.handlers.sync_task"


def obstacles(files: list[SyncFile], project: Path) -> Iterator[Problem]:
    for file in files:
        yield from needs.source_obstacles(file, project)
    first: dict[str, SyncFile] = {}
    for file in files:
        if (other := first.setdefault(needs.logical_name(file), file)).name != file.name:
            yield file.document.problem(("name",), f"gives the same logical ids as {other.path}. Rename one.")
    for file in list(filter(_has_secret, files))[MAX_OWN_SECRETS:]:
        message = (
            f"only {MAX_OWN_SECRETS} syncs can have a secret of their own. Use ${{aws:secret:ID#key}} here."
        )
        yield file.document.problem((), message)


def on_fargate(files: list[SyncFile]) -> list[TaskDefinition]:
    return [
        TaskDefinition(f"{needs.logical_name(file)}SyncTask", sync_definition(file.name), _TASK_MODULE, size)
        for file in files
        if file.enabled and (size := file.schedule.fargate)
    ]


def sync_parts(files: list[SyncFile], has_console: Condition) -> Parts:
    # If only the console needs the function, the whole function is already conditional on it.
    with_console = has_console if files else True

    def largest(of_files: list[int], saved: int) -> Any:
        """With the console, the function must also fit the default limits of a saved sync."""
        own = max(of_files, default=saved)
        return own if own >= saved else when(has_console, saved, own)

    timeouts = [_needs_of_function(file)[1] for file in files]
    timeout = largest(timeouts, _SAVED_TIMEOUT)
    secrets = {
        slug(file.name): f"{needs.logical_name(file)}SyncSecret" for file in files if _has_secret(file)
    }
    run_variables = {"HUBWIRE_SYNC_QUEUE_URL": ref("SyncQueue"), "HUBWIRE_SYNC_SECRETS": by_slug(secrets)}
    run_statements = _run_statements(files, list(secrets.values()))
    layers = ("RuntimeLayer", "ConfigLayer")
    task_statements = [allow("sqs:SendMessage", attribute("SyncQueue")), *run_statements]
    tasks = Tasks("Sync", on_fargate(files), layers, common_variables() | run_variables, task_statements)
    variables = {
        **run_variables,
        **tasks.function_variables(),
        "HUBWIRE_TOKEN_KEY": when(with_console, attribute("TokenKey")),
        "HUBWIRE_ALLOWED_ORIGINS": when(with_console, ref("AllowedOrigins")),
    }
    memory = largest([_needs_of_function(file)[0] for file in files], Size().memory)
    mapping = {"FunctionName": ref("SyncFunction"), "EventSourceArn": attribute("SyncQueue"), "BatchSize": 1}
    messages = ("DeleteMessage", "GetQueueAttributes", "ReceiveMessage", "SendMessage")
    statements = [
        allow([f"sqs:{name}" for name in messages], attribute("SyncQueue")),
        *run_statements,
        when(with_console, allow("kms:Decrypt", attribute("TokenKey"))),
        when("HasSecurityGroup", allow(NETWORK_ACTIONS, "*")),
        *tasks.function_statements(),
    ]
    resources = {
        # A message only wakes a worker, and the dispatcher replaces one that is lost, so none need be kept.
        "SyncQueue": queue(
            {"VisibilityTimeout": 6 * max([*timeouts, _SAVED_TIMEOUT]), "MessageRetentionPeriod": 3600}
        ),
        **{secret: own_secret() for secret in secrets.values()},
        **function("Sync", "sync", (memory, timeout), stack_access().vpc_config(), variables, statements),
        "SyncMapping": resource("AWS::Lambda::EventSourceMapping", mapping),
        **schedule("Sync"),
    }
    parts = Parts(resources).with_outputs("SyncQueue", *secrets.values())
    return parts.only_if(bool(files) or has_console) | tasks.parts()


def _needs_of_function(file: SyncFile) -> tuple[int, int]:
    """Its memory and its timeout."""
    if file.schedule.fargate:
        return _DISPATCH_MEMORY, _DISPATCH_TIMEOUT
    return file.schedule.lambda_.memory, int(file.schedule.limits.duration) + GRACE


def state_access() -> Json:
    return on_state(["BatchGetItem", "GetItem", "PutItem"], KEY_PREFIX)


def _run_statements(files: list[SyncFile], secrets: list[str]) -> list[Any]:
    """What a run needs, in the function or in a task."""
    permissions = [needed for file in files for needed in needs.secret_permissions(file, _read_by_run(file))]
    permissions += [needed for file in files for needed in needs.source_permissions(file)]
    return [
        state_access(),
        # Query lists the entities that a sync has published, to find those that are gone.
        on_state(["BatchGetItem", "Query"], ledger.KEY_PREFIX, old_journal.ANY_PREFIX),
        on_state(["GetItem", "PutItem"], ledger.KEY_PREFIX),
        # A sync's first run after an upgrade moves its memory from the bucket to the table.
        allow(["s3:DeleteObject", "s3:GetObject"], sub(f"${{Bucket.Arn}}/{BLOB_PREFIX}/*")),
        # Without this, S3 answers "access denied" for a missing object.
        allow("s3:ListBucket", attribute("Bucket")),
        allow("secretsmanager:GetSecretValue", list(map(ref, secrets))) if secrets else NOTHING,
        when("HasSecretsKmsKeyArn", allow("kms:Decrypt", ref("SecretsKmsKeyArn"))),
        *grants(permissions),
    ]


def _read_by_run(file: SyncFile) -> list[KeyPath]:
    return [SOURCE, ("transformers",), ("packages",), ("package_index",), file.destination]


def _has_secret(file: SyncFile) -> bool:
    return needs.has_own_secret(file, _read_by_run(file))
