"""Memory that clients on this machine lend the server. Nothing a client does to it may harm the server."""
