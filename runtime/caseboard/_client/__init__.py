"""Talking to a running caseboard. `Remote` deals in JSON, and `Client` adds the Python types."""
