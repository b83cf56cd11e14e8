"""The bodies of the REST API, defined once for the server, the SDK and the command line."""
