"""Judges a bundle on patients that it never saw: predict, measure, render."""
