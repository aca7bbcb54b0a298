#!/bin/sh
# Start the boxsieve-server on PATH, and check that each command gets the right answer from it.
# Usage: probe.sh SAMPLE_FOLDER [HEALTH_COMMAND]; the command is run with BOXSIEVE_HEALTH_PORT set.
set -eu
work=$(mktemp -d)
cd "$work"
: >server.log
boxsieve-server --host 127.0.0.1 --port 0 --health-port 0 >server.log 2>&1 &
server=$!
trap 'kill $server 2>/dev/null || :; rm -rf "$work"' EXIT

seconds=0
until port=$(sed -n 's/.*listening on 127.0.0.1:\([0-9]*\).*/\1/p' server.log | grep .); do
    if ! kill -0 $server 2>/dev/null || [ $((seconds += 1)) -gt 600 ]; then
        cat server.log
        echo "the server did not start" >&2
        exit 1
    fi
    sleep 1
done
cat server.log
echo "ready within $seconds s"

address=127.0.0.1:$port
health=${2:-boxsieve health --server $address}
export BOXSIEVE_HEALTH_PORT="$(sed -n 's/.*health on port //p' server.log)"
sh -c "$health"
boxsieve info --server "$address"
boxsieve run "$1/coffee_yolov8n.npz" --head yolov8 --server "$address" --names coco \
    --input-size 640 --image "$1/coffee.jpg" --draw drawn.jpg >found.txt
cat found.txt
grep -q ' cup ' found.txt
grep -q ' dining table ' found.txt
test -s drawn.jpg
boxsieve load --server "$address" --requests 20 --warm-up 0 --verify

kill $server
wait $server
if sh -c "$health" >/dev/null 2>&1; then
    echo "the health check passes without a server" >&2
    exit 1
fi
