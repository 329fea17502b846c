# Adds an NVIDIA GPU: docker compose --file compose.yaml --file compose.gpu.yaml up --build
services:
  node:
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
