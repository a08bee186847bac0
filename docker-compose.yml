# The whole of Py.Music. It needs no .env: the first start generates every secret. See docs/running.md.
# The parts marked "generated" are written by `./dev generate`, from deploy/system.toml.
name: pymusic

x-program: &program
  image: pymusic
  # The service `secrets` builds it. An image of this name in a registry would be a stranger's.
  pull_policy: never
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-health: &health
  test: [CMD, health]
  interval: 2s
  timeout: 5s
  start_period: 2m

x-service: &service
  <<: *program
  restart: unless-stopped
  healthcheck: *health
  # A service would wait for both by itself. This only keeps its complaints out of the log.
  depends_on:
    databases: { condition: service_completed_successfully }
    kafka: { condition: service_healthy }

x-telemetry: &telemetry
  RUST_LOG:
  OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-${COMPOSE_PROFILES:+http://jaeger:4318}}

x-settings: &settings
  <<: *telemetry
  PYMUSIC_PUBLIC_URL: ${PYMUSIC_PUBLIC_URL:-http://127.0.0.1:${PYMUSIC_PORT:-8080}}
  PYMUSIC_DEMO: ${PYMUSIC_DEMO:-true}
  PYMUSIC_CURRENCY:
  PYMUSIC_RETENTION_DAYS:
  PYMUSIC_KAFKA: kafka:9092

services:
  gateway:
    <<: *service
    command: [gateway, --config, /run/secrets/gateway.toml]
    environment: *telemetry
    volumes: ["secrets-gateway:/run/secrets:ro"]
    ports: ["127.0.0.1:${PYMUSIC_PORT:-8080}:8080"]
    depends_on:
      # Begin generated dependencies
      strangler: { condition: service_healthy }
      monolith: { condition: service_healthy }
      podcasts: { condition: service_healthy }
      musician: { condition: service_healthy }
      payments: { condition: service_healthy }
      notifications: { condition: service_healthy }
      console: { condition: service_healthy }
      card-sandbox: { condition: service_healthy }
      # End generated dependencies

  # Begin generated containers
  strangler:
    <<: *service
    command: [strangler]
    environment:
      <<: *settings
      PYMUSIC_GATEWAY_TOKEN_FILE: /run/secrets/PYMUSIC_GATEWAY_TOKEN
      PYMUSIC_INTERNAL_TOKEN_FILE: /run/secrets/PYMUSIC_INTERNAL_TOKEN
      DATABASE_URL_FILE: /run/secrets/DATABASE_URL
      PYMUSIC_MONOLITH_URL: http://monolith:8080
      PYMUSIC_PODCASTS_URL: http://podcasts:8080
      PYMUSIC_MUSICIAN_URL: http://musician:8080
      PYMUSIC_MONOLITH_INTERNAL_URL: http://monolith:9000
      PYMUSIC_PODCASTS_INTERNAL_URL: http://podcasts:9000
      PYMUSIC_MUSICIAN_INTERNAL_URL: http://musician:9000
      PYMUSIC_LEGACY: ${PYMUSIC_LEGACY:-false}
    volumes: ["secrets-strangler:/run/secrets:ro"]

  monolith:
    <<: *service
    command: [monolith]
    environment:
      <<: *settings
      PYMUSIC_GATEWAY_TOKEN_FILE: /run/secrets/PYMUSIC_GATEWAY_TOKEN
      PYMUSIC_INTERNAL_TOKEN_FILE: /run/secrets/PYMUSIC_INTERNAL_TOKEN
      PYMUSIC_SIGNING_KEY_FILE: /run/secrets/PYMUSIC_SIGNING_KEY
      PYMUSIC_ADMIN_PASSWORD_FILE: /run/secrets/PYMUSIC_ADMIN_PASSWORD
      DATABASE_URL_FILE: /run/secrets/DATABASE_URL
      PYMUSIC_PODCASTS_INTERNAL_URL: http://podcasts:9000
      PYMUSIC_MUSICIAN_INTERNAL_URL: http://musician:9000
    volumes: ["secrets-monolith:/run/secrets:ro"]

  podcasts:
    <<: *service
    command: [podcasts]
    environment:
      <<: *settings
      PYMUSIC_GATEWAY_TOKEN_FILE: /run/secrets/PYMUSIC_GATEWAY_TOKEN
      PYMUSIC_INTERNAL_TOKEN_FILE: /run/secrets/PYMUSIC_INTERNAL_TOKEN
      DATABASE_URL_FILE: /run/secrets/DATABASE_URL
      PYMUSIC_MONOLITH_INTERNAL_URL: http://monolith:9000
      PYMUSIC_AUDIO_URL: file:///audio
    volumes: ["secrets-podcasts:/run/secrets:ro", "podcasts-audio:/audio"]

  musician:
    <<: *service
    command: [musician]
    environment:
      <<: *settings
      PYMUSIC_GATEWAY_TOKEN_FILE: /run/secrets/PYMUSIC_GATEWAY_TOKEN
      PYMUSIC_INTERNAL_TOKEN_FILE: /run/secrets/PYMUSIC_INTERNAL_TOKEN
      DATABASE_URL_FILE: /run/secrets/DATABASE_URL
      PYMUSIC_PAYMENTS_INTERNAL_URL: http://payments:9000
      PYMUSIC_MONOLITH_INTERNAL_URL: http://monolith:9000
      PYMUSIC_AUDIO_URL: file:///audio
    volumes: ["secrets-musician:/run/secrets:ro", "musician-audio:/audio"]

  payments:
    <<: *service
    command: [payments]
    environment:
      <<: *settings
      PYMUSIC_GATEWAY_TOKEN_FILE: /run/secrets/PYMUSIC_GATEWAY_TOKEN
      PYMUSIC_INTERNAL_TOKEN_FILE: /run/secrets/PYMUSIC_INTERNAL_TOKEN
      PYMUSIC_CARD_KEY_FILE: /run/secrets/PYMUSIC_CARD_KEY
      DATABASE_URL_FILE: /run/secrets/DATABASE_URL
      PYMUSIC_CARD_URL: ${PYMUSIC_CARD_URL:-http://card-sandbox:8080}
      PYMUSIC_RELAY: ${PYMUSIC_RELAY:-cdc}
    volumes: ["secrets-payments:/run/secrets:ro"]

  notifications:
    <<: *service
    command: [notifications]
    environment:
      <<: *settings
      PYMUSIC_GATEWAY_TOKEN_FILE: /run/secrets/PYMUSIC_GATEWAY_TOKEN
      PYMUSIC_INTERNAL_TOKEN_FILE: /run/secrets/PYMUSIC_INTERNAL_TOKEN
      DATABASE_URL_FILE: /run/secrets/DATABASE_URL
      PYMUSIC_MUSICIAN_INTERNAL_URL: http://musician:9000
      PYMUSIC_MAIL_FROM:
      PYMUSIC_SMTP_TIMEOUT_SECONDS:
      PYMUSIC_SMTP_URL: ${PYMUSIC_SMTP_URL:-smtp://mail:1025}
    volumes: ["secrets-notifications:/run/secrets:ro"]

  console:
    <<: *service
    command: [console]
    environment:
      <<: *settings
      PYMUSIC_GATEWAY_TOKEN_FILE: /run/secrets/PYMUSIC_GATEWAY_TOKEN
      PYMUSIC_INTERNAL_TOKEN_FILE: /run/secrets/PYMUSIC_INTERNAL_TOKEN
      PYMUSIC_GATEWAY_INTERNAL_URL: http://gateway:9000
      PYMUSIC_STRANGLER_INTERNAL_URL: http://strangler:9000
      PYMUSIC_MONOLITH_INTERNAL_URL: http://monolith:9000
      PYMUSIC_PODCASTS_INTERNAL_URL: http://podcasts:9000
      PYMUSIC_MUSICIAN_INTERNAL_URL: http://musician:9000
      PYMUSIC_PAYMENTS_INTERNAL_URL: http://payments:9000
      PYMUSIC_NOTIFICATIONS_INTERNAL_URL: http://notifications:9000
      PYMUSIC_CARD_SANDBOX_INTERNAL_URL: http://card-sandbox:9000
    volumes: ["secrets-console:/run/secrets:ro"]

  card-sandbox:
    <<: *service
    command: [card-sandbox]
    environment:
      <<: *settings
      PYMUSIC_INTERNAL_TOKEN_FILE: /run/secrets/PYMUSIC_INTERNAL_TOKEN
      PYMUSIC_CARD_KEY_FILE: /run/secrets/PYMUSIC_CARD_KEY
      DATABASE_URL_FILE: /run/secrets/DATABASE_URL
    volumes: ["secrets-card-sandbox:/run/secrets:ro"]

  # End generated containers

  # Servers

  postgres:
    image: postgres:18
    command:
      - postgres
      - --max_connections=300
      # For the outbox's CDC relay. One that stays away loses its slot before the disk fills.
      - --wal_level=logical
      - --max_slot_wal_keep_size=1GB
      # For the strangler's two-phase commit.
      - --max_prepared_transactions=20
    environment:
      POSTGRES_PASSWORD_FILE: /run/secrets/password
    volumes: ["postgres:/var/lib/postgresql", "secrets-postgres:/run/secrets:ro"]
    shm_size: 256m
    restart: unless-stopped
    stop_signal: SIGINT
    healthcheck:
      <<: *health
      # By TCP, because the server that sets up a new volume answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
    depends_on:
      secrets: { condition: service_completed_successfully }

  kafka:
    image: apache/kafka:4.3.2
    environment:
      KAFKA_HEAP_OPTS: -Xms64m -Xmx512m
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: PLAINTEXT
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # A lone broker has no other copy to count on, so it syncs each write before it acknowledges it.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      # A stack that was off for a month misses nothing and repeats nothing.
      KAFKA_LOG_RETENTION_MS: -1
      KAFKA_OFFSETS_RETENTION_MINUTES: 2147483647
      # Groups form at once, and a consumer may ask to be missed soon after it dies.
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS: 1000
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_LOG_CLEANER_DEDUPE_BUFFER_SIZE: 8388608
    volumes: ["kafka:/var/lib/kafka/data"]
    restart: unless-stopped
    # Its log would bury the services'. `docker compose logs kafka` still has it.
    attach: false
    healthcheck:
      <<: *health
      # A broker opens its port only once it is ready. Kafka's own tools would start a JVM for each check.
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/9092"]

  mail:
    image: axllent/mailpit:v1.27
    user: "10001"
    environment:
      MP_DATABASE: /mail/mailpit.db
      MP_MAX_MESSAGES: 10000
      MP_DISABLE_VERSION_CHECK: "true"
      MP_SMTP_DISABLE_RDNS: "true"
    volumes: ["mail:/mail"]
    ports: ["127.0.0.1:${PYMUSIC_MAIL_PORT:-8025}:8025"]
    restart: unless-stopped
    healthcheck:
      <<: *health
      test: [CMD, /mailpit, readyz]
    depends_on:
      secrets: { condition: service_completed_successfully }

  # Steps of a start, in their order

  secrets:
    <<: *program
    build:
      context: .
      target: services
      args: &build-arguments
        PROFILE: ${PYMUSIC_PROFILE:-release}
    command: [pymusic, compose, secrets]
    # Set any of these to use your own value.
    environment:
      PYMUSIC_ADMIN_PASSWORD:
      PYMUSIC_SIGNING_KEY:
      PYMUSIC_GATEWAY_TOKEN:
      PYMUSIC_INTERNAL_TOKEN:
      PYMUSIC_CARD_KEY:
      PYMUSIC_RATE_LIMIT:
    volumes:
      - stack:/stack
      # Mounted here first, it gets an owner who is not root.
      - mail:/mail
      - secrets-gateway:/secrets/gateway
      - secrets-postgres:/secrets/postgres
      # Begin generated mounts
      - secrets-strangler:/secrets/strangler
      - secrets-monolith:/secrets/monolith
      - secrets-podcasts:/secrets/podcasts
      - secrets-musician:/secrets/musician
      - secrets-payments:/secrets/payments
      - secrets-notifications:/secrets/notifications
      - secrets-console:/secrets/console
      - secrets-card-sandbox:/secrets/card-sandbox
      # End generated mounts

  databases:
    <<: *program
    command: [pymusic, compose, databases]
    volumes: ["stack:/stack"]
    depends_on:
      postgres: { condition: service_healthy }

  welcome:
    <<: *program
    command: [pymusic, compose, welcome]
    environment: *settings
    volumes: ["stack:/stack"]
    healthcheck:
      <<: *health
      test: [CMD, grep, --quiet, '"ready": true', /stack/stack.json]
    depends_on:
      gateway: { condition: service_healthy }
      mail: { condition: service_healthy }

  # For `docker compose run --rm NAME`

  cli:
    <<: *program
    profiles: [tools]
    entrypoint: [pymusic]
    volumes: ["stack:/stack:ro"]

  e2e:
    <<: *program
    profiles: [tools]
    image: pymusic-e2e
    # So that the tests are those of the checkout.
    pull_policy: build
    build: { context: ., target: e2e, args: *build-arguments }
    volumes: ["stack:/stack:ro"]
    depends_on:
      welcome: { condition: service_healthy }

  # For `COMPOSE_PROFILES=observe docker compose up`

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [observe]
    volumes:
      - ./deploy/observe/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/observe/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ["127.0.0.1:9090:9090"]

  jaeger:
    image: jaegertracing/jaeger:2.10.0
    profiles: [observe]
    ports: ["127.0.0.1:16686:16686"]

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [observe]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes: ["./deploy/observe/grafana:/etc/grafana/provisioning:ro"]
    ports: ["127.0.0.1:3000:3000"]

volumes:
  postgres:
  kafka:
  mail:
  # Every secret. Only the steps of a start and the two tools mount it.
  stack:
  # Each container mounts its own.
  secrets-gateway:
  secrets-postgres:
  # Begin generated volumes
  secrets-strangler:
  secrets-monolith:
  secrets-podcasts:
  podcasts-audio:
  secrets-musician:
  musician-audio:
  secrets-payments:
  secrets-notifications:
  secrets-console:
  secrets-card-sandbox:
  # End generated volumes
