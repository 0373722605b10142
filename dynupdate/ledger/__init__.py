"""The only importer of MLflow: the store, the ledger of decisions and the registry."""
