//! irc.
