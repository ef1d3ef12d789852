# yaml-language-server: $schema=../../../schemas/pipeline.json
# Call a webhook when someone tags an asset as PII.
name: pii_alerts
source:
  type: kafka
  config:
    connection:
      # A deployed function takes its brokers and its registry from the stack's parameters.
      bootstrap: ${KAFKA_BOOTSTRAP_SERVER:-localhost:9092}
      schema_registry_url: ${SCHEMA_REGISTRY_URL:-http://localhost:8081}
filters:
  - type: event_type
    config:
      filter:
        EntityChangeEvent_v1:
          event:
            - category: TAG
              operation: ADD
              modifier: ${PII_TAG}
action:
  type: webhook
  config:
    # When deployed, ALERT_URL comes from the pipeline's own secret.
    url: ${ALERT_URL:-http://localhost:8000/alerts}
