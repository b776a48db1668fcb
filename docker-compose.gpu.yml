services:
  api:
    image: starcast:gpu
    build:
      target: gpu
    environment:
      STARCAST_DEVICE: ${STARCAST_DEVICE:-cuda}
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
