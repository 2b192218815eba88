"""Runs the stages in order, and keeps what each one made."""
