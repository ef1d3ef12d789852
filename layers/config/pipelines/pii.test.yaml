# yaml-language-server: $schema=../../../schemas/test.json
# `hubwire test` runs these against pii.yaml, offline.
variables:
  ALERT_URL: https://alerts.example.com/pii

cases:
  - name: tagging a table as PII calls the webhook
    events:
      - entityType: dataset
        entityUrn: urn:li:dataset:(urn:li:dataPlatform:snowflake,sales.customers,PROD)
        category: TAG
        operation: ADD
        modifier: urn:li:tag:PII
    expect:
      calls:
        - method: POST
          url: https://alerts.example.com/pii
          json: {event: {entityUrn: {contains: sales.customers}}}

  - name: another tag calls nothing
    events:
      - entityType: dataset
        entityUrn: urn:li:dataset:(urn:li:dataPlatform:snowflake,sales.customers,PROD)
        category: TAG
        operation: ADD
        modifier: urn:li:tag:Gold
    expect:
      calls: []
