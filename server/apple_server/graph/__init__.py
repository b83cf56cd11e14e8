"""The stored build graph: slices, stages, and the walk that finds what a record tainted."""
