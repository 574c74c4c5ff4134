"""Finding a product's YAML: a preset under `conf/product`, or a user's own file."""

from pathlib import Path
from typing import Any

from das.errors import BadInput, suggest
from das.files.places import read_file
from das.model.document import MAX_BYTES, Node, read_yaml

_PACKAGE = Path(__file__).parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_MAX_DEPTH = 8  # of products that extend each other


def presets(group: str) -> list[str]:
    """List the presets in a folder of `conf/`, such as "product"."""
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def product_document(name: str, depth: int = 0) -> dict[str, Any]:
    """Read a preset or a user's file.

    Its sections replace, whole, those of any product that it `extends`. Its `more_recodes` are added to that one's.
    """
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
    if depth > _MAX_DEPTH:
        base.fail("products extend each other in a circle. Break it.")
    base_name = base.text()
    is_bare_file_name = base_name not in presets("product") and "/" not in base_name
    if is_bare_file_name and "/" in name:  # it lies beside the file that names it
        base_name = f"{name.rpartition('/')[0]}/{base_name}"
    inherited = product_document(base_name, depth + 1)
    if document.get("name", inherited.get("name")) != inherited.get("name"):  # a new name makes it another product
        inherited.pop("stands_for", None)
    more = Node(document.pop("more_recodes", None), "more_recodes", name)
    merged = inherited | document
    recodes = dict(Node(merged.get("recodes"), "recodes", name).items())
    for recode, node in more.items():
        if recode in recodes:
            node.fail(f"{base_name} already has this recode. Give the new one another name.")
        recodes[recode] = node
    if more:
        merged["recodes"] = {recode: node.value for recode, node in recodes.items()}
    return merged
