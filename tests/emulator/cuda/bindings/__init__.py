"""A stand-in for the one call that boxsieve makes through cuda-bindings. `cuda` stays a namespace package."""
