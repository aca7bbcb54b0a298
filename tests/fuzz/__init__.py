"""Fuzzing of the request decoding: `make fuzz`. The tests run a short, seeded version."""
