#!/bin/sh
# Build the Dockerfile and have the image serve and answer, with no container engine and no registry.
# Needs root, and Debian's buildah and debootstrap. The base is a minimal Debian with Python.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
for tool in buildah debootstrap; do
    command -v $tool >/dev/null || { echo "image-check needs $tool: apt-get install $tool" >&2; exit 1; }
done
[ "$(id -u)" = 0 ] || { echo "image-check needs root, for debootstrap and chroot" >&2; exit 1; }

work=$(mktemp -d)
chmod 755 "$work"
trap 'rm -rf --one-file-system "$work"' EXIT
export BUILDAH_ISOLATION=chroot STORAGE_DRIVER=vfs BUILDAH_FORMAT=docker # OCI images have no health check
builder() { buildah --root "$work/storage" --runroot "$work/run" "$@"; }
setting() { builder inspect --type image --format "$1" boxsieve; }

echo "== base image"
debootstrap --variant=minbase --include=python3,python3-dev,python3-venv,ca-certificates bookworm "$work/base" \
    >"$work/debootstrap.log" || { tail "$work/debootstrap.log" >&2; exit 1; }
base=$(builder from scratch)
builder add --quiet "$base" "$work/base" /
builder config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin "$base"
builder commit --quiet --rm "$base" base

echo "== build"
# pip finds the host's certificates at the system's own path, which matters behind a proxy.
mkdir "$work/pip"
printf '[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n' >"$work/pip/pip.conf"
builder build --pull-never --build-arg BASE_IMAGE=localhost/base --tag boxsieve \
    --volume /etc/ssl/certs:/etc/ssl/certs:ro --volume "$work/pip:/etc/xdg/pip:ro" "$root"

echo "== run"
[ "$(setting '{{.Docker.Config.Entrypoint}}')" = "[boxsieve-server]" ]
container=$(builder from --pull-never boxsieve)
builder copy --quiet --chmod 755 "$container" "$root/scripts/probe.sh" "$root/examples/sample" /check/
builder run "$container" -- sh -euc '
    [ "$(id -u)" != 0 ]
    python -c "import cupy; print(\"CuPy\", cupy.__version__, \"with NVRTC\", cupy.cuda.nvrtc.getVersion())"
    touch "$CUPY_CACHE_DIR/started"
    sh /check/probe.sh /check "$1"
' sh "$(setting '{{index .Docker.Config.Healthcheck.Test 1}}')"
echo "image-check passed"
