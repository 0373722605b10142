"""Strategies, guards and the step. Nothing here touches files, the clock, the network or a log."""
