"""A disclosure avoidance system for censuses. The public Python API is `das.api`."""

__version__ = "0.1.0"
