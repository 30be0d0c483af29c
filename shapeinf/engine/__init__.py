"""The walk over graphs, subgraphs and functions, and what rules see of it."""
