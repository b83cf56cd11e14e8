"""The methods of `Client`, a file for each feature."""
