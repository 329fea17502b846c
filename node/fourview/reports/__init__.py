"""One result, written for each of its readers."""
