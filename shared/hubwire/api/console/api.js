import { box, button, failure, fill, h, quiet } from "./dom.js";
import { whenReleased } from "./presses.js";
import { signIn, token } from "./session.js";

const QUICK = 1000;
export const SLOW = 15000;

export async function call(method, path, body, signal) {
  const headers = {
    "Content-Type": "application/json",
    ...(token() && { Authorization: `Bearer ${token()}` }),
  };
  const response = await fetch(`/api/v1${path}`, {
    method,
    headers,
    signal,
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Error("Hubwire cannot be reached. Check your connection.");
  });
  const { ok, status } = response;
  if (status === 204) return null;
  const answer = await response.json().catch(() => null);
  if (ok && answer) return answer;
  const message = answer?.message ?? `The reply (status ${status}) is not Hubwire's. Try again in a moment.`;
  const remedy = status === 401 && path !== "/me" ? signInAgain() : null;
  throw Object.assign(new Error(message), { status, fields: answer?.fields, remedy });
}

function signInAgain() {
  const outcome = box("stack");
  const begin = async () => {
    const issuer = await call("GET", "/sign-in");
    if (!issuer.client_id) throw new Error("Open the address that hubwire serve printed, in this tab.");
    await signIn(issuer);
  };
  return h("span", {}, button("Sign in again", outcome, begin, "plain"), outcome);
}

const isTypingIn = (element) =>
  element.querySelector(":is(input:not([type=checkbox], [type=radio]), select, textarea):focus");

// A part of a page that follows the API until the page is left.
// The last answer stays in view after a failure, and while one of its fields is being typed in.
export function following(signal, load, draw, isBusy = () => false) {
  const [trouble, content] = [box("stack"), box("stack", quiet("Loading…"))];
  const element = box("stack following", trouble, content);
  let shown, problem, timer, latest;
  // `draw` may move a control that it keeps into new elements, which takes the focus from it.
  function redraw(value) {
    const focused = document.activeElement;
    fill(content, draw(value));
    if (content.contains(focused)) focused.focus({ preventScroll: true });
  }
  element.refresh = async () => {
    clearTimeout(timer);
    const turn = (latest = Symbol());
    const [{ value, reason: error }] = await Promise.allSettled([load()]);
    if (turn !== latest || signal.aborted) return;
    if (problem !== error?.message) fill(trouble, error && failure(error));
    problem = error?.message;
    if (error && !shown) fill(content);
    if (value && !isTypingIn(content) && shown !== JSON.stringify(value)) {
      shown = JSON.stringify(value);
      whenReleased(content, () => redraw(value));
    }
    if (!document.hidden) timer = setTimeout(element.refresh, value && isBusy(value) ? QUICK : SLOW);
  };
  document.addEventListener("visibilitychange", () => document.hidden || element.refresh(), { signal });
  signal.addEventListener("abort", () => clearTimeout(timer));
  element.loaded = element.refresh();
  return element;
}

// A failed sync's retry does not show as queued.
export const isActive = ({ status: { state, next_run_at } }) =>
  ["queued", "running"].includes(state) ||
  (state === "failed" && Date.parse(next_run_at) < Date.now() + SLOW);
