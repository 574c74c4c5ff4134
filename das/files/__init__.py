"""Folders on a disk, on S3 or in a zip; locks; the table reader; and beginning and finishing an output."""
