"""One reader per family of file formats. Each returns a `Table`."""
