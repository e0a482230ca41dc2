"""Compares an irc binary with programs that irc did not write. See docs/testing.md."""
