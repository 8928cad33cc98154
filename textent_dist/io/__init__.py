"""Reading users' files, and writing our own safely."""
