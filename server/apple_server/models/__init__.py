"""Models, versions and aliases, and the jobs that build and verify them."""
