"""How a request's tensors travel: in the message, or in memory that is lent to the server."""
