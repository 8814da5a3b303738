"""Effects and sampling coordinates that components of several slots share."""
