# Copy this to layers/config/syncs/, and the next deployment runs it every hour.
every: 1h
source:
  type: rawtree
  config:
    base_url: ${RAWTREE_URL:-https://api.rawtree.com}
    api_key: ${RAWTREE_KEY}
    platform_instance: acme
    tables:
      exclude: ['.*\.tmp_.*']
sink:
  type: datahub-rest
  config:
    server: ${DATAHUB_GMS_URL}
    token: ${DATAHUB_TOKEN:-}
