"""From a file's bytes to lines of text, or to a data set's records. This comes before any format."""
