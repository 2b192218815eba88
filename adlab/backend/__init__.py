"""IR to LLVM, the JIT, and the run-time support that compiled code calls."""
