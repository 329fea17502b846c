"""Notices when a device or a sender stops behaving as it used to. Functions of values."""
