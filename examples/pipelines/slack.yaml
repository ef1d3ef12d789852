# Tell a channel when a production Snowflake table, or one of its columns, is tagged PII.
name: pii_to_slack
source: {type: kafka}
filters:
  - type: match
    config:
      platform: snowflake
      env: PROD
      where: {category: TAG, operation: ADD, modifier: "urn:li:tag:PII"}
action:
  type: slack
  config:
    bot_token: ${SLACK_BOT_TOKEN}
    default_channel: "#data-governance"
    base_url: https://datahub.example.com
    digest: {window: 60}
