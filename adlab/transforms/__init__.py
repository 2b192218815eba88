"""What `grad`, `jvp`, `vjp` and their kin do inside compiled code: type the function, run AD, and call the result."""
