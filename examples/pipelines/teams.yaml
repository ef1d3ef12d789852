# Tell a team when something is deprecated.
name: deprecations_to_teams
source: {type: kafka}
filter: {event_type: EntityChangeEvent_v1, event: {category: DEPRECATION}}
action:
  type: teams
  config:
    webhook_url: ${TEAMS_WEBHOOK_URL}
    base_url: https://datahub.example.com
