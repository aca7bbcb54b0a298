# Laid over compose.yaml. Needs the NVIDIA Container Toolkit.
services:
  boxsieve:
    environment:
      BOXSIEVE_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
