"""Trains, evaluates and compares Fourview bundles."""
