"""The build graph: where records go, which stages should exist, and how they are built."""
