"""Images: the file formats, and their way to pixels of one shape."""
