"""A model, and all that scoring with it takes. This package is copied whole into each registered version."""
