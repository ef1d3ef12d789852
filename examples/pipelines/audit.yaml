# Keep every change to the catalog, with who made it and what was there before.
name: audit_trail
source: {type: kafka, config: {topic_routes: {mcl: MetadataChangeLog_Versioned_v1}}}
action: {type: audit, config: {bucket: example-audit, prefix: datahub}}
lambda: {batching_window: 300}
