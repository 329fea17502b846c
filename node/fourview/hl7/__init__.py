"""HL7 v2 transport: the listener, the clients and the messages that they exchange."""
