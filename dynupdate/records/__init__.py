"""What the job remembers, as plain documents. Nothing here knows where they are kept."""
