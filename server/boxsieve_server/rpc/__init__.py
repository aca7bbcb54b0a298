"""What speaks gRPC: the two protocols, and how their calls reach admission and scheduling."""
