# Adds an NVIDIA GPU: docker compose --file compose.yaml --file compose.gpu.yaml up --build
services:
  node:
    build:
      args:
        TORCH_INDEX: https://pypi.org/simple
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
