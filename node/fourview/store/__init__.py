"""The database and the file spool."""
