# Mend what lost events left undone.
every: 6h
source:
  type: gravitino
  config: {url: "${GRAVITINO_URL}", token: "${GRAVITINO_TOKEN}", metalakes: [enterprise]}
sink: {type: datahub-rest, config: {server: "${DATAHUB_GMS_URL}", token: "${DATAHUB_TOKEN}"}}
