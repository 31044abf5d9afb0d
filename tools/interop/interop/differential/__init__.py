"""Sends the same bytes to stock and to the server under test, and compares what comes back."""
