"""The audit log: every write and download, in a hash chain."""
