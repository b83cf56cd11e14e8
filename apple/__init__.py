"""The APPLE library: data, placement, the planner, stages and models."""
