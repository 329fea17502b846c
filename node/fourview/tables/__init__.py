"""CSV and xlsx tables.

Errors quote the cell at fault, so they are for the person at the terminal, not for a log.
"""
