"""Reading template.yaml as CloudFormation would, but with no AWS account."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

PATH = Path(__file__).with_name("template.yaml")
_ABSENT = {"Ref": "AWS::NoValue"}


class _Loader(yaml.SafeLoader):
    pass


def _long_form(loader: _Loader, tag: str, node: Any) -> dict[str, Any]:
    value = loader.construct_sequence(node, deep=True) if isinstance(node, yaml.SequenceNode) else node.value
    return {tag if tag == "Ref" else f"Fn::{tag}": value}


_Loader.add_multi_constructor("!", _long_form)


def read_template(parameters: Mapping[str, str] | None = None) -> dict[str, Any]:
    """The template with its functions applied. A value that only a deployed stack has appears as <Name>."""
    template = yaml.load(PATH.read_text(), _Loader)
    defaults = {name: str(each["Default"]) for name, each in template["Parameters"].items() if "Default" in each}
    known = {"AWS::Partition": "aws", **defaults, **(parameters or {})}

    def look_up(name: str) -> str:
        return known.get(name, f"<{name}>")

    def resolve(node: Any) -> Any:
        match node:
            case {"Ref": name} | {"Fn::GetAtt": name} if node != _ABSENT:
                return look_up(name)
            case {"Fn::Sub": str(text)}:
                return resolve({"Fn::Sub": [text, {}]})
            case {"Fn::Sub": [text, own]}:
                return re.sub(r"\$\{(.+?)\}", lambda found: resolve(own.get(found[1], {"Ref": found[1]})), text)
            case {"Fn::If": [condition, yes, no]}:
                return resolve(yes if resolve(template["Conditions"][condition]) else no)
            case {"Fn::Equals": [left, right]}:
                return resolve(left) == resolve(right)
            case {"Fn::Not": [condition]}:
                return not resolve(condition)
            case dict():
                return {key: resolve(value) for key, value in node.items()}
            case list():
                return [item for item in map(resolve, node) if item != _ABSENT]
        return node

    return resolve(template)
