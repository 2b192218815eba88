"""What is kept from one compile to the next, in memory and on disk, and the tests of whether it is still right."""
