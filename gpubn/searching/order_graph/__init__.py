"""Searches of the order graph, whose nodes are the sets of variables placed so far, and their bounds."""
