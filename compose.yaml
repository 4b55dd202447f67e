# Three NATS nodes, two daemons and a pool of workers. See docs/deployment.md.
#
#   (umask 077 && deploy/new-secrets > .env)
#   docker compose up --build --wait

name: caseboard

x-checks: &checks {interval: 5s, timeout: 5s, retries: 3, start_period: 60s}

x-nats: &nats
  image: nats:2.15.1-alpine
  command: [nats-server, --config, /etc/caseboard/nats/cluster.conf]
  restart: unless-stopped
  healthcheck:
    <<: *checks
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]

x-nats-environment: &nats-environment
  NATS_ROUTE_PASSWORD: ${NATS_ROUTE_PASSWORD:?write .env with deploy/new-secrets}
  NATS_DAEMON_PASSWORD: ${NATS_DAEMON_PASSWORD:?write .env with deploy/new-secrets}
  NATS_WORKER_PASSWORD: ${NATS_WORKER_PASSWORD:?write .env with deploy/new-secrets}
  NATS_PUBLISHER_PASSWORD: ${NATS_PUBLISHER_PASSWORD:?write .env with deploy/new-secrets}
  NATS_AGENT_PASSWORD: ${NATS_AGENT_PASSWORD:?write .env with deploy/new-secrets}
  NATS_ROUTES: >-
    ["nats://route:${NATS_ROUTE_PASSWORD}@nats-1:6222",
    "nats://route:${NATS_ROUTE_PASSWORD}@nats-2:6222",
    "nats://route:${NATS_ROUTE_PASSWORD}@nats-3:6222"]

x-caseboard: &caseboard
  build: .
  restart: unless-stopped
  stop_grace_period: 20s # longer than --drain
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    nats-1: {condition: service_healthy}
    nats-2: {condition: service_healthy}
    nats-3: {condition: service_healthy}

x-daemon: &daemon
  <<: *caseboard
  command:
    - serve
    - ${TEAM:-triage}
    - --no-agents
    - --replicas=3
    - --listen=0.0.0.0:8470
    - --data=/data
    - --tokens=/etc/caseboard/tokens.toml
  environment:
    CASEBOARD_NATS: >-
      nats://caseboard:${NATS_DAEMON_PASSWORD}@nats-1:4222,
      nats://caseboard:${NATS_DAEMON_PASSWORD}@nats-2:4222,
      nats://caseboard:${NATS_DAEMON_PASSWORD}@nats-3:4222
    CASEBOARD_TOKEN: ${CASEBOARD_TOKEN:?write .env with deploy/new-secrets}
    PUBLISH_TOKEN: ${PUBLISH_TOKEN:?write .env with deploy/new-secrets}
    READ_TOKEN: ${READ_TOKEN:?write .env with deploy/new-secrets}
  networks:
    default: {aliases: [caseboard]} # the name of whichever daemons are up
  healthcheck:
    <<: *checks
    test:
      - CMD
      - python
      - -c
      - from urllib.request import urlopen; urlopen("http://127.0.0.1:8470/readyz")

services:
  nats-1:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-1}
    volumes: ["./deploy:/etc/caseboard:ro", "nats-1:/data"]

  nats-2:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-2}
    volumes: ["./deploy:/etc/caseboard:ro", "nats-2:/data"]

  nats-3:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-3}
    volumes: ["./deploy:/etc/caseboard:ro", "nats-3:/data"]

  daemon-1:
    <<: *daemon
    ports: ["127.0.0.1:8470:8470"]
    volumes: ["./deploy:/etc/caseboard:ro", "daemon-1:/data"]

  daemon-2:
    <<: *daemon
    ports: ["127.0.0.1:8471:8470"]
    volumes: ["./deploy:/etc/caseboard:ro", "daemon-2:/data"]

  worker:
    <<: *caseboard
    command: [work, "${TEAM:-triage}"]
    deploy: {replicas: 2}
    environment:
      CASEBOARD_NATS: >-
        nats://worker:${NATS_WORKER_PASSWORD}@nats-1:4222,
        nats://worker:${NATS_WORKER_PASSWORD}@nats-2:4222,
        nats://worker:${NATS_WORKER_PASSWORD}@nats-3:4222
    volumes: ["./deploy:/etc/caseboard:ro"]
    healthcheck:
      <<: *checks
      # A worker has no HTTP port. It is healthy while connected (01) to port 4222 (107E).
      test: [CMD, grep, -q, ":107E 01 ", /proc/net/tcp]

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/caseboard/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
      # Alerts that fire as it starts miss Alertmanager, and by default wait a minute.
      - --rules.alert.resend-delay=5s
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy:/etc/caseboard:ro", "prometheus:/prometheus"]
    secrets: [read_token]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    profiles: [monitoring]
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/caseboard/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.listen-address=0.0.0.0:9093
      - --cluster.listen-address=
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./deploy:/etc/caseboard:ro", "alertmanager:/alertmanager"]
    secrets: [publish_token]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9093/-/ready"]

secrets:
  publish_token: {environment: PUBLISH_TOKEN}
  read_token: {environment: READ_TOKEN}

volumes:
  nats-1:
  nats-2:
  nats-3:
  daemon-1:
  daemon-2:
  prometheus:
  alertmanager:
