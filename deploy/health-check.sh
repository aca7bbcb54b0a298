#!/bin/sh
# The image's health check: ask the server of this container, as its BOXSIEVE_* variables describe it.
# BOXSIEVE_HEALTH_FLAGS adds flags to `boxsieve health`, and overrides those chosen here.
set -euf
set -- --server "127.0.0.1:${BOXSIEVE_PORT:-50051}"

if [ -n "${BOXSIEVE_TLS_CERT:-}" ]; then
    # Trust exactly the server's own certificate, under the first name in it.
    name=$(openssl x509 -in "$BOXSIEVE_TLS_CERT" -noout -ext subjectAltName |
        grep -oE '(DNS|IP Address):[^, ]+' | sed 's/^[^:]*://; s/^\*/any/; q')
    set -- "$@" --tls-ca "$BOXSIEVE_TLS_CERT" --tls-server-name "$name"
fi
if [ -n "${BOXSIEVE_TLS_CLIENT_CA:-}" ]; then
    set -- "$@" --tls-cert "$BOXSIEVE_TLS_CERT" --tls-key "$BOXSIEVE_TLS_KEY"
fi

# Docker reserves the status 2.
boxsieve health "$@" ${BOXSIEVE_HEALTH_FLAGS:-} || exit 1
