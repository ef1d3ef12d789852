# Values for ${NAME} in pipeline files. This file is committed and deployed, so it holds no secret.
PII_TAG: urn:li:tag:PII
