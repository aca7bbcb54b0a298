# One image for both back ends: it serves on the GPU under `--gpus all`, and on the CPU without.

# Any Debian or Ubuntu image with Python 3.11 or newer, its headers and its venv module.
ARG BASE_IMAGE=python:3.12-slim

FROM ${BASE_IMAGE} AS build
# cuda12, cuda13, or empty for an image without CuPy. Add ",otel" for tracing.
ARG EXTRA=cuda12
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN apt-get update -qq && apt-get install -qq --yes --no-install-recommends g++
WORKDIR /source
COPY . .
RUN python3 -m venv /opt/boxsieve \
    && /opt/boxsieve/bin/pip install --quiet --constraint constraints.txt ".${EXTRA:+[$EXTRA]}" \
    && /opt/boxsieve/bin/pip uninstall --quiet --yes pip

FROM ${BASE_IMAGE}
COPY --from=build /opt/boxsieve /opt/boxsieve
COPY deploy/health-check.sh /opt/boxsieve/bin/boxsieve-health-check
# Unlike BOXSIEVE_HOST, the default host gives way to the one in a configuration file.
ENV PATH=/opt/boxsieve/bin:$PATH \
    BOXSIEVE_DEFAULT_HOST=0.0.0.0 \
    BOXSIEVE_HEALTH_PORT=9464 \
    CUPY_CACHE_DIR=/var/cache/boxsieve/cupy \
    CUDA_CACHE_PATH=/var/cache/boxsieve/cuda \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
# Group 0 may write the caches, as may a user that a platform picks.
RUN useradd --uid 10001 --gid 0 --no-create-home --home-dir /var/cache/boxsieve boxsieve \
    && mkdir -p "$CUPY_CACHE_DIR" "$CUDA_CACHE_PATH" \
    && chmod 755 /opt/boxsieve/bin/boxsieve-health-check \
    && chown -R 10001:0 /var/cache/boxsieve \
    && chmod -R g=u /var/cache/boxsieve
USER 10001
EXPOSE 50051
HEALTHCHECK --interval=15s --timeout=10s --start-period=180s CMD boxsieve-health-check
ENTRYPOINT ["boxsieve-server"]
