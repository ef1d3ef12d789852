# Open a ticket when someone proposes a tag or a term.
name: proposals_to_jira
source: {type: kafka}
filters:
  - type: match
    config:
      entity_type: actionRequest
      where:
        operation: [CREATE, CREATED]
        parameters.actionRequestType: [TAG_ASSOCIATION, TERM_ASSOCIATION]
action:
  type: jira
  config:
    url: ${JIRA_URL}
    username: automation@example.com
    api_token: ${JIRA_API_TOKEN}
    project: GOV
    summary: "Review {{ actor }}'s proposal for {{ event.parameters.resourceUrn }}"
    template: "Proposed: {{ event.parameters.tagUrn | default(event.parameters.termUrn) }}"
