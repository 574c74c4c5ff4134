"""Running das on Amazon EMR. The runbook is docs/emr.md."""
