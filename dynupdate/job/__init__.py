"""The periodic job: pull, evaluate, update, log, promote; and the decisions that people make about it."""
