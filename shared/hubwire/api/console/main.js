// Signs in, and shows the page that the address names.

import { call } from "./api.js";
import { box, button, failure, fill, h, heading, link, outside, plainButton, quiet, span } from "./dom.js";
import { whenReleased } from "./presses.js";
import { keepPosition, restorePosition } from "./scroll.js";
import { finishSignIn, signIn, signOut, token } from "./session.js";

const PAGES = [
  [/^(?:#\/?)?$/, "./overview.js"],
  [/^#\/new$/, "./form.js"],
  [/^#\/syncs\/([\w.-]+)$/, "./sync.js"],
  [/^#\/syncs\/([\w.-]+)\/edit$/, "./form.js"],
  [/^#\/pipelines\/([\w.-]+)(\?.*)?$/, "./pipeline.js"],
  [/^#\/pipelines\/([\w.-]+)\/letters(\?.*)?$/, "./letters.js"],
  [/^#\/pipelines\/([\w.-]+)\/(\w+)$/, "./letter.js"],
];
const [page, account] = ["page", "account"].map((id) => document.getElementById(id));
let me, visit;

async function show() {
  keepPosition();
  visit?.abort();
  const { signal } = (visit = new AbortController());
  page.ariaBusy = "true";
  let content;
  try {
    await finishSignIn();
    me ??= token() && (await call("GET", "/me"));
    content = me ? await namedPage(signal) : await signInPage();
  } catch (error) {
    const problem = failure(error);
    content = me
      ? [heading("This page cannot be shown"), problem, link("#/", "Back to the overview")]
      : await signInPage(problem).catch(unavailablePage);
  }
  whenReleased(document, () => signal.aborted || display(content, signal));
}

function display(content, signal) {
  fill(account, me && accountParts());
  fill(page, content);
  page.ariaBusy = null;
  const title = page.querySelector("h1");
  document.title = `${title.textContent} · Hubwire`;
  title.focus({ preventScroll: true });
  restorePosition(page, signal);
}

async function namedPage(signal) {
  const [pattern, module] = PAGES.find(([route]) => route.test(location.hash)) ?? [];
  if (!module) throw new Error("There is no such page.");
  const context = { me, isAdmin: me.role === "admin", signal };
  return (await import(module)).default(context, ...location.hash.match(pattern).slice(1));
}

async function signInPage(problem) {
  const [issuer, outcome] = [await call("GET", "/sign-in"), box("stack", problem)];
  const prompt = issuer.client_id
    ? button("Sign in", outcome, () => signIn(issuer), "primary")
    : h("p", {}, "Open the address that ", h("code", {}, "hubwire serve"), " printed. It holds the token.");
  const tagline = quiet("Syncs and pipelines for your catalog.");
  return box("card narrow", heading("Sign in"), tagline, outcome, prompt);
}

// A reload, because the page's policy names the issuer only if that answered.
function unavailablePage(error) {
  const again = button("Try again", box("stack"), () => location.reload(), "primary");
  return box("card narrow", heading("Sign in"), failure(error), again);
}

function accountParts() {
  const leave = () => {
    // First, since a form that is left keeps its draft.
    visit.abort();
    signOut();
    me = null;
    return show();
  };
  return [
    me.catalog_url && outside(me.catalog_url, "Open the catalog"),
    span("quiet", `${me.name} (${me.role})`),
    plainButton("Sign out", leave),
  ];
}

addEventListener("hashchange", show);
show();
