"""Drafts a config from an extract's columns."""
