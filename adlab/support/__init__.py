"""What the compiler needs of the process that it runs in: settings, signals, threads and their stacks."""
