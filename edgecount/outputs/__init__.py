"""Where results go: the run record, the files derived from it, and annotated pictures."""
