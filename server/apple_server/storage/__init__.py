"""Where things are kept: metadata in the database, bytes in blobs, and their keys apart."""
