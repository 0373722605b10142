"""What each strategy would have done: on a registry's own history, or over many simulated ones."""
