# Keep Snowflake's tags in step with DataHub's.
name: tags_to_snowflake
source: {type: kafka}
filters:
  - {type: match, config: {platform: snowflake, where: {category: [TAG, GLOSSARY_TERM]}}}
action:
  type: snowflake_tag_propagation
  config:
    tag_propagation: {tag_prefixes: [PII, classification]}
    term_propagation: {term_groups: [Personal Information]}
    snowflake:
      account_id: myorg-myaccount
      username: HUBWIRE
      private_key: ${SNOWFLAKE_PRIVATE_KEY}
      role: TAG_ADMIN
datahub: {server: "${DATAHUB_GMS_URL}", token: "${DATAHUB_TOKEN}"}
