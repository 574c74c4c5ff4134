"""All code that touches records, true counts or the run key. Nothing under `das.public` may import it."""
