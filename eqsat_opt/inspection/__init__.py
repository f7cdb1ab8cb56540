"""Shows what a run did: the explanation, the page, and the e-graph for other tools."""
