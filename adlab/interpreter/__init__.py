"""Runs IR one instruction at a time, for the debugger and as a second opinion on native code."""
