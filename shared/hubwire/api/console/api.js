import { box, fill, notice, quiet } from "./dom.js";
import { token } from "./session.js";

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
  if (response.ok) return response.status === 204 ? null : response.json();
  const answer = await response.json().catch(() => ({ message: `Hubwire answered ${response.status}.` }));
  const advice = response.status === 401 && path !== "/me" ? " Reload the page to sign in again." : "";
  throw Object.assign(new Error(answer.message + advice), { status: response.status, fields: answer.fields });
}

// A part of a page that follows the API until the page is left. A failure leaves the last answer in view.
export function following(signal, load, draw, isBusy = () => false) {
  const [trouble, content] = [box("stack"), box("stack", quiet("Loading…"))];
  const element = box("stack", trouble, content);
  let shown, timer, latest;
  element.refresh = async () => {
    clearTimeout(timer);
    const turn = (latest = Symbol());
    const { value, error } = await load().then(
      (value) => ({ value }),
      (error) => ({ error }),
    );
    if (turn !== latest || signal.aborted) return;
    if (trouble.textContent !== (error?.message ?? "")) fill(trouble, error && notice("bad", error.message));
    if (error && !shown) fill(content);
    if (value && shown !== JSON.stringify(value)) {
      shown = JSON.stringify(value);
      fill(content, draw(value));
    }
    if (!document.hidden) timer = setTimeout(element.refresh, value && isBusy(value) ? 1000 : 15000);
  };
  document.addEventListener("visibilitychange", () => document.hidden || element.refresh(), { signal });
  signal.addEventListener("abort", () => clearTimeout(timer));
  element.refresh();
  return element;
}

export const isActive = (sync) => ["queued", "running"].includes(sync.status.state);
