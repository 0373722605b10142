"""Times every command and the Python API. Run `python -m benchmarks.speed --help` from the project's root."""
