"""Text: labelled rows of a table, or documents."""
