"""Tables: the file formats, and what their cells mean."""
