"""Finding a product's YAML: a preset under `conf/product`, or a user's own file."""

from pathlib import Path
from typing import Any

from das.errors import BadInput, suggest
from das.files.places import read_file
from das.model.document import MAX_BYTES, Node, read_yaml

_PACKAGE = Path(__file__).parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def presets(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def product_document(name: str, depth: int = 0) -> dict[str, Any]:
    """A preset or a user's file. Its sections replace, whole, those of any product that it `extends`."""
    if name in presets("product"):
        data = (CONF / "product" / f"{name}.yaml").read_bytes()
    elif name.endswith((".yaml", ".yml")) or "/" in name:
        data = read_file(name, "product", MAX_BYTES)
    else:
        raise BadInput(f"product: there is no preset {name}. {suggest(name, presets('product'))} Or name a .yaml file.")
    document = read_yaml(data, name)
    base = Node(document.pop("extends", None), "extends", name)
    if not base:
        return document
    if depth > 8:
        base.fail("products extend each other in a circle. Break it.")
    beside = base.text() not in presets("product") and "/" not in base.text() and "/" in name
    return product_document(f"{name.rpartition('/')[0]}/{base.value}" if beside else base.value, depth + 1) | document
