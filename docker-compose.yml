services:
  api:
    image: starcast:cpu
    pull_policy: build
    build:
      context: .
      target: cpu
    restart: unless-stopped
    ports:
      - 127.0.0.1:${STARCAST_PORT:-8000}:8000
    # A variable with no value here is read from the shell or from .env. They are listed by name,
    # since `env_file` would pass every other secret in .env to the container.
    environment:
      STARCAST_PORT: 8000
      STARCAST_ACCESS_LOG:
      STARCAST_API_KEY:
      STARCAST_CHECKPOINT:
      STARCAST_CORS_ORIGINS:
      STARCAST_DEVICE:
      STARCAST_DRAIN_SECONDS:
      STARCAST_ENGINE:
      STARCAST_IDLE_SECONDS:
      STARCAST_LOG_LEVEL:
      STARCAST_MAX_BATCH_CHARS:
      STARCAST_MAX_BODY_BYTES:
      STARCAST_MAX_QUEUE_BYTES:
      STARCAST_MAX_TEXT_CHARS:
      STARCAST_MAX_TEXTS:
      STARCAST_READ_TIMEOUT_SECONDS:
      STARCAST_RELOAD_SECONDS:
      STARCAST_REQUEST_TIMEOUT_SECONDS:
      STARCAST_ROOT_PATH:
      STARCAST_STALL_SECONDS:
      STARCAST_STAR_MIX:
      STARCAST_THREADS:
      STARCAST_WORKERS:
      STARCAST_WRITE_TIMEOUT_SECONDS:
      FASTAPI_OTEL_AUTO_CONFIGURE:
      OTEL_EXPORTER_OTLP_CERTIFICATE:
      OTEL_EXPORTER_OTLP_COMPRESSION:
      OTEL_EXPORTER_OTLP_ENDPOINT:
      OTEL_EXPORTER_OTLP_HEADERS:
      OTEL_EXPORTER_OTLP_PROTOCOL:
      OTEL_EXPORTER_OTLP_TIMEOUT:
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT:
      OTEL_EXPORTER_OTLP_TRACES_HEADERS:
      OTEL_PROPAGATORS:
      OTEL_RESOURCE_ATTRIBUTES:
      OTEL_SDK_DISABLED:
      OTEL_SERVICE_NAME:
      OTEL_TRACES_SAMPLER:
      OTEL_TRACES_SAMPLER_ARG:
    volumes:
      # The directory is mounted, since a bind mount of one file would not see it being replaced.
      - ./checkpoints:/srv/checkpoints:ro
      - kernel:/var/cache/starcast
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 40s

volumes:
  kernel:
