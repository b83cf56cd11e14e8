"""What `apple demo` does, apart from how it is shown."""
