"""Encoders: every library's models behind one protocol, on the fastest path that the hardware has."""
