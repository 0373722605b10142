"""The model that a config asks for, and the ones that users bring: a published table, or a vendor's score."""
