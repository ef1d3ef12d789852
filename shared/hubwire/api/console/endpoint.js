// An address and its write-only token.

import { box } from "./dom.js";
import { choice, group, text } from "./fields.js";

// `tokenless` are the origins that may go without a token.
export function endpointFields(side, [urlLabel, tokenLabel, hint], saved, hasToken, tokenless) {
  const url = text(`${side}.url`, urlLabel, saved.url, { inputMode: "url", placeholder: "https://", hint });
  const token = text(`${side}.token`, tokenLabel, saved.token, {
    type: "password",
    explainsBlank: true,
    autocomplete: "new-password",
    placeholder: hasToken ? "Saved" : "",
    hint: hasToken
      ? "Blank keeps the saved one. A new address needs it again."
      : "Encrypted, and never shown again.",
  });
  const destroy = choice("Destroy the saved token, and connect without one", saved.without_token ?? false);
  const without = group(`${side}.without_token`, null, destroy);
  const isAllowed = () =>
    URL.canParse(url.control.value) && tokenless.includes(new URL(url.control.value).origin);
  url.control.oninput = () => (without.hidden = !(hasToken && isAllowed()));
  url.control.oninput();
  return {
    elements: [box("columns", url, token), without],
    isBeingTyped: () => [url.control, token.control].includes(document.activeElement),
    isReady: () => url.control.value && (token.control.value || hasToken || isAllowed()),
    value: () => ({
      url: url.control.value.trim(),
      token: token.control.value,
      without_token: !without.hidden && destroy.control.checked,
    }),
  };
}
