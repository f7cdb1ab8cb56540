"""What each op becomes in the graph. A file's `LOWERINGS` lists the ops that it knows."""
