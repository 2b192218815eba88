"""Steps through a program on the interpreter, and measures its tape."""
