# `docker compose up` runs the service. See docs/hosts.md.
services:
  covey:
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args: [BASE, PIP_INDEX_URL, PIP_NO_INDEX]
    # The first start builds the sandboxes' image. With a command, as in `docker compose run`, that runs instead.
    entrypoint: [sh, -ec, '[ $$# != 0 ] || { covey image build; set -- serve; }; exec covey "$$@"', covey]
    init: true
    security_opt:
      - no-new-privileges:true
      # SELinux would keep it from the engine's socket.
      - label:disable
    restart: unless-stopped
    # Longer than service.drain, which is the time that running tasks get.
    stop_grace_period: 330s
    ports:
      - 127.0.0.1:8642:8642
    # Each is passed on from your shell, or from .env, which only you should be able to read.
    environment:
      - ANTHROPIC_API_KEY
      - ANTHROPIC_AUTH_TOKEN
      - ANTHROPIC_BASE_URL
      - CLAUDE_CODE_OAUTH_TOKEN
      - COVEY_DAEMON_TOKEN
    volumes:
      - ${COVEY_ENGINE_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - ${COVEY_SETTINGS_DIR:-./settings}:/etc/covey
      - state:/var/lib/covey

volumes:
  state:
