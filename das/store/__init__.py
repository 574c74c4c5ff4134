"""File layouts and the folders that hold them, on a local disk or S3."""
