# Follow Gravitino's event publisher, which POSTs to <ApiUrl>/events/gravitino_events.
name: gravitino_events
source: {type: http, config: {token: "${INGEST_TOKEN}"}}
datahub: {server: "${DATAHUB_GMS_URL}", token: "${DATAHUB_TOKEN}"}
action:
  type: gravitino_mirror
  config: {url: "${GRAVITINO_URL}", token: "${GRAVITINO_TOKEN}", metalakes: [enterprise]}
