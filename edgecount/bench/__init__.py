"""`edgecount bench`: the real loop, timed stage by stage against the frame budget."""
