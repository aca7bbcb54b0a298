"""Long load and faults, on servers that it starts on loopback: `make soak`. The tests run short versions."""
