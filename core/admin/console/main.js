// Shows the page that the address names, and keeps it up to date.

import { byId, setText } from "./dom.js";
import { moment, now } from "./format.js";
import { letters } from "./letters.js";
import { overview } from "./overview.js";
import { loadSession, offerFromAddress } from "./session.js";

const pages = { overview, dead: letters };
let page = overview;
let lastHeard;
let wake = () => {};
let urgent = true;
// The first refresh waits for this, or else a link with a token would show the page without it first.
let signingIn;

function hurry() {
  urgent = true;
  wake();
}

function route() {
  const [, token] = location.hash.match(/^#token=(.+)/) ?? [];
  if (token) {
    history.replaceState(null, "", "#overview");
    signingIn = offerFromAddress(token).catch(() => {}); // the next refresh says that the server is away
  }
  const [asked, query] = location.hash.slice(1).split(/\?(.*)/);
  const name = Object.hasOwn(pages, asked) ? asked : "overview";
  for (const other of Object.keys(pages)) {
    byId(other).hidden = other !== name;
    byId(`to-${other}`).setAttribute("aria-current", other === name ? "page" : "false");
  }
  page = pages[name];
  page.enter(new URLSearchParams(query));
  hurry();
}

function showConnection(error) {
  document.body.dataset.live = !error;
  setText(byId("live"), !error ? "Live" : error.refused ? "Refused" : "Offline");
  byId("offline").hidden = !error;
  if (!error) {
    lastHeard = new Date(now()).toISOString();
    return;
  }
  document.title = `${byId("live").textContent} · Outfuse`;
  setText(byId("offline"), `Can't update: ${error.message}.${lastHeard ? ` This is how it was at ${moment(lastHeard)}.` : ""}`);
}

async function poll() {
  await signingIn;
  for (;;) {
    const [began, thorough] = [performance.now(), urgent];
    urgent = false;
    let failure;
    await Promise.all([page.refresh(thorough), thorough || document.body.dataset.live !== "true" ? loadSession() : undefined]).catch((error) => (failure = error));
    showConnection(failure);
    // A store that is slow has enough to do, and nobody is looking at a hidden tab.
    const pause = document.hidden ? 15_000 : Math.min(Math.max(1000, 4 * (performance.now() - began)), 10_000);
    if (!urgent) await new Promise((resolve) => setTimeout((wake = resolve), pause));
  }
}

addEventListener("hashchange", route);
addEventListener("acted", hurry);
document.addEventListener("visibilitychange", () => document.hidden || hurry());
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, select, dialog")) return;
  event.preventDefault();
  document.querySelector("section:not([hidden]) input").focus();
});

route();
poll();
setInterval(() => document.hidden || document.body.dataset.live !== "true" || page.draw(), 500); // for the countdowns
