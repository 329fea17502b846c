"""DICOM transport: the listener and the clients."""
