"""What is true of a model's output: `Head`, and a module for each layout."""
