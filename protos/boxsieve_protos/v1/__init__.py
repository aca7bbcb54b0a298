"""The messages of boxsieve.v1, and their generated stubs."""
