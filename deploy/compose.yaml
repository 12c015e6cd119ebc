# One daemon with TLS and a token. It needs secrets/token, secrets/tls.crt and secrets/tls.key
# beside this file: see docs/how-to/deployment.md.
name: einloom

services:
  einloomd:
    image: einloom:0.1.0
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    ports:
      - "7461:7461"
    environment:
      EINLOOMD_TLS_CERT: /run/secrets/tls.crt
      EINLOOMD_TLS_KEY: /run/secrets/tls.key
      EINLOOMD_TOKEN_FILE: /run/secrets/token
      EINLOOMD_DRAIN_TIMEOUT: "20"
    secrets: [tls.crt, tls.key, token]
    volumes:
      - store:/var/lib/einloom
    # Longer than the drain, or Docker would kill the calls that it lets finish.
    stop_grace_period: 30s
    # The daemon takes its threads and its memory budget from these.
    deploy:
      resources:
        limits:
          cpus: "2"
          memory: 4g
    read_only: true
    # For SQLite's temporary files.
    tmpfs:
      - /tmp:size=256m
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges:true
    # Each request logs a line, and Docker's default log has no end.
    logging:
      driver: local

secrets:
  tls.crt:
    file: secrets/tls.crt
  tls.key:
    file: secrets/tls.key
  token:
    file: secrets/token

volumes:
  store:
