"""Risks for new patients: for a file or a table, and over HTTP."""
