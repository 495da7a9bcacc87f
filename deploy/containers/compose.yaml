# A trial of a pilot on one machine. docs/reference/deployment.md has the commands that set it up.
# Ports are published on loopback only.

x-sponge: &sponge
  image: sponge:local
  build:
    context: ../..
    dockerfile: deploy/containers/Dockerfile
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: sponge
      POSTGRES_PASSWORD: ${SPONGE_DATABASE_PASSWORD:?choose a password for the database}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sponge]
      interval: 5s
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [back]

  mlflow:
    <<: *sponge
    entrypoint: [mlflow]
    command:
      - server
      - --backend-store-uri=sqlite:////data/mlflow.db
      - --artifacts-destination=/data/artifacts
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --allowed-hosts=mlflow:5000,localhost:5000
    environment:
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["mlflow:/data"]
    networks: [back]

  coordinator:
    <<: *sponge
    command: [coordinator, serve, /data/run]
    environment:
      PGPASSWORD: ${SPONGE_DATABASE_PASSWORD}
    healthcheck:
      test: [CMD, sponge, coordinator, health, /data/run]
      interval: 30s
    depends_on:
      postgres: {condition: service_healthy}
    ports: ["127.0.0.1:8443:8443"]
    volumes: ["coordinator:/data", "./notes/study.yaml:/notes/study.yaml:ro"]
    networks: [back, front]

  north:
    <<: *sponge
    command: [node, run, /data/node]
    volumes: ["north:/data", "./notes/north-en.jsonl:/notes/north-en.jsonl:ro"]
    networks: [front]

  south:
    <<: *sponge
    command: [node, run, /data/node]
    volumes: ["south:/data", "./notes/south-es.jsonl:/notes/south-es.jsonl:ro"]
    networks: [front]

# Nodes reach the coordinator, and neither the database nor MLflow.
networks:
  back:
  front:

volumes:
  postgres:
  mlflow:
  coordinator:
  north:
  south:
