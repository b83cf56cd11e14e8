"""The build graph: where records go, which stages should exist, and what each trains on."""
