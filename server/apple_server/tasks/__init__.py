"""What workers run. A task sees blobs and the keys that it is handed, and never the database."""
