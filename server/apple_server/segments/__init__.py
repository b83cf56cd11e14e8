"""Impact, plans and reshaping."""
