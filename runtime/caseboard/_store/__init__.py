"""The protocol's formats, read from and written to the logs."""
