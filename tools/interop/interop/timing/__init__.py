"""Loads through the clients that people use. Each checks every answer."""
