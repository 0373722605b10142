"""What a reviewer needs to know about a period, as aggregates that are safe to store."""
