"""CloudFormation's resources and intrinsic functions as plain values."""

from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
Condition = bool | str
"""Known now, or the name of one of the template's conditions."""

NOTHING: Json = {"Ref": "AWS::NoValue"}


@dataclass
class Parts:
    """What one concern adds to the template."""

    resources: Json = field(default_factory=dict)
    outputs: Json = field(default_factory=dict)

    def __or__(self, other: "Parts") -> "Parts":
        return Parts(self.resources | other.resources, self.outputs | other.outputs)

    def with_outputs(self, *logical_ids: str) -> "Parts":
        """Add an output for each of these resources, under the same name."""
        return self | Parts(outputs={name: {"Value": ref(name)} for name in logical_ids})

    def only_if(self, condition: Condition) -> "Parts":
        if isinstance(condition, bool):
            return self if condition else Parts()
        resources, outputs = (
            {name: {"Condition": condition, **entry} for name, entry in section.items()}
            for section in (self.resources, self.outputs)
        )
        return Parts(resources, outputs)


def ref(name: str) -> Json:
    return {"Ref": name}


def attribute(resource_id: str, name: str = "Arn") -> Json:
    return {"Fn::GetAtt": [resource_id, name]}


def sub(text: str) -> Any:
    return {"Fn::Sub": text} if "${" in text else text


def arn(service: str, name: str) -> str:
    """An ARN in the stack's account and region, as text for `sub`."""
    return f"arn:${{AWS::Partition}}:{service}:${{AWS::Region}}:${{AWS::AccountId}}:{name}"


def when(condition: Condition, then: Any, otherwise: Any = NOTHING) -> Any:
    if isinstance(condition, bool):
        return then if condition else otherwise
    return {"Fn::If": [condition, then, otherwise]}


def resource(kind: str, properties: Json, *, retain: bool = False, **attributes: Any) -> Json:
    policies = {"DeletionPolicy": "RetainExceptOnCreate", "UpdateReplacePolicy": "Retain"} if retain else {}
    return {"Type": kind, **policies, **attributes, "Properties": simplified(properties)}


def allow(actions: str | list[str], resources: Any, condition: Json | None = None) -> Json:
    statement = {"Effect": "Allow", "Action": actions, "Resource": resources}
    return {**statement, "Condition": condition} if condition else statement


def policy(statements: list[Any]) -> Json:
    return {"Version": "2012-10-17", "Statement": statements}


def simplified(value: Any, *false_conditions: str) -> Any:
    """Leave out each NOTHING, and replace each `Fn::If` on a false condition with its second branch."""
    match value:
        case {"Fn::If": [condition, _, otherwise]} if condition in false_conditions:
            return simplified(otherwise, *false_conditions)
        case {"Fn::If": branches}:
            return {"Fn::If": [simplified(branch, *false_conditions) for branch in branches]}
        case dict():
            children = ((key, simplified(child, *false_conditions)) for key, child in value.items())
            return {key: child for key, child in children if child != NOTHING}
        case list():
            return [child for item in value if (child := simplified(item, *false_conditions)) != NOTHING]
    return value
