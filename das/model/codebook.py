"""What the numbers in a release's files mean, for readers who do not have das."""

from typing import Any

from das.model.plan import FORMAT_VERSION
from das.model.product import Product


def codebook(product: Product) -> dict[str, Any]:
    """Describe a product's levels, recodes, queries and invariants, as a JSON document."""
    schema = product.schema
    return {
        "format_version": FORMAT_VERSION,
        "about": "Levels count from 0. A query's `value` is row-major over its axes. `units` is by unit kind. "
        "Where the measurements have a column `answer`, it numbers the values; other answers were not measured.",
        "geolevels": product.hierarchy.levels,
        "attributes": {
            attribute.name: {
                "columns": attribute.columns,
                "labels": attribute.labels,
                "codes": ["/".join(rows[0]) for rows in attribute.codes],
            }
            for attribute in schema.attributes
        },
        "recodes": {
            axis.name: {"of": schema.attributes[axis.attribute].name, "labels": axis.labels, "groups": axis.groups}
            for axis in schema.axes[len(schema.attributes) :]
        },
        "queries": {q.name: {"axes": [axis.name for axis in q.axes], "shape": q.shape} for q in product.queries},
        "unit_kinds": product.units.kinds.labels if product.units else [],
        "invariants": product.invariants(),
    }
