# Tag raw tables and give them an owner, as soon as they appear. `hubwire backfill` does the existing ones.
name: govern
source: {type: kafka}
filters:
  - {type: match, config: {platform: snowflake, name: {glob: "*.raw.*"}}}
datahub: {server: "${DATAHUB_GMS_URL}", token: "${DATAHUB_TOKEN}"}
action:
  type: apply_transformers
  config:
    transformers:
      - {type: simple_add_dataset_tags, config: {tag_urns: ["urn:li:tag:Raw"]}}
      - type: simple_add_dataset_ownership
        config: {owner_urns: ["urn:li:corpGroup:data-platform"], ownership_type: TECHNICAL_OWNER}
