"""The dashboard as `server/dashboard` builds it, and its serving."""
