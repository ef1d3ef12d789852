// Fields that the sources share. The rest are in each source's own script, which site.py serves.

import { select } from "./fields.js";

const ENVIRONMENTS = "PROD PRD DEV TEST TST QA UAT EI PRE STG NON_PROD CORP RVW SANDBOX SBX SIT CERT".split(
  " ",
);
export const FIXED = "Part of every asset's identity. It cannot change once saved.";

export function environment(saved, disabled) {
  const options = ENVIRONMENTS.map((name) => [name, name]);
  return select("source.env", "Environment", options, saved.env, { disabled, hint: FIXED });
}
