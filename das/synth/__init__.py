"""Made-up inputs: a nation in the shape of the 2020 United States, or records for any product.

The same seed gives the same files on any cluster.
"""

from das.synth.nation import write_nation, write_tracts

__all__ = ["write_nation", "write_tracts"]
