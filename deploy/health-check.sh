#!/bin/sh
# The image's health check: ask this container's server over HTTP whether it is ready.
# A bare socket takes no proxy from the environment, and Python starts quickly without its packages.
exec python3 -I -S -c '
import socket, sys
with socket.create_connection((sys.argv[1].strip("[]"), sys.argv[2]), timeout=5) as server:
    server.sendall(b"GET /readyz HTTP/1.0\r\n\r\n")
    sys.exit(server.makefile("rb").readline().split()[1] != b"200")
' "${BOXSIEVE_HOST:-localhost}" "${BOXSIEVE_HEALTH_PORT:-${BOXSIEVE_METRICS_PORT:-9464}}"
