"""Many recordings, each a run of its own. docs/batch.md describes it."""
