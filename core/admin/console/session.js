// Who is signed in, and what they may do.

import { currentToken, forgetToken, get, hasToken, setToken } from "./api.js";
import { ask, toast } from "./dialogs.js";
import { byId, setText } from "./dom.js";

let session = { allowed: [], takes_token: false };
// complaint says why the last token was not taken, until another is.
let complaint = "";

export const may = (action) => session.allowed.includes(action);

export async function loadSession() {
  const asked = currentToken();
  const reply = await get("api/session");
  if (asked !== currentToken()) return loadSession(); // that answer is about another token
  session = reply;
  if (hasToken() && !may("read")) {
    forgetToken();
    complaint = session.takes_token ? "The token that you signed in with is no longer right. " : "";
    dispatchEvent(new Event("acted"));
  }
  byId("sign").hidden = !session.takes_token;
  setText(byId("sign"), hasToken() ? "Sign out" : "Sign in");
  byId("read-only").hidden = session.takes_token || session.allowed.some((action) => action !== "read" && action !== "show");
  // The style sheet hides the buttons that signing in would not help with.
  document.body.dataset.offers = session.takes_token ? "all" : session.allowed.join(" ");

  const [text, button] = byId("locked").children;
  const how = session.takes_token
    ? "Keys, ids and errors need the admin token."
    : "To see keys, ids and errors, and to act, restart this process with a token in OUTFUSE_ADMIN_TOKEN, or in Go in HandlerConfig.Token.";
  setText(text, `${complaint}You see only names, counts and states. ${how}`);
  button.hidden = !session.takes_token;
  byId("locked").hidden = !session.anonymous;
}

// obtain asks for the token if an action needs it, and reports whether the action is allowed.
export async function obtain(action) {
  await loadSession();
  for (let text = "Keys, ids, errors, bodies and actions need the admin token."; session.takes_token && !may(action); text = "That token is wrong.") {
    const token = await ask({ title: "Sign in", text, verb: "Sign in", field: "Token", secret: true, required: true });
    if (token === null) break;
    await offer(token.trim());
  }
  return may(action);
}

// offer keeps a token only if the server takes it, so that a wrong one never interrupts the page's reads.
async function offer(token) {
  const fitsHeader = /^[ -~]+$/.test(token); // fetch would refuse anything else
  const reply = fitsHeader && (await get("api/session", token));
  const taken = reply.takes_token && reply.allowed.includes("read");
  if (taken) {
    setToken(token);
    complaint = "";
    dispatchEvent(new Event("acted"));
  }
  await loadSession();
  return taken;
}

// offerFromAddress takes the token of a link such as the demo prints.
export async function offerFromAddress(token) {
  if ((await offer(token)) || !session.takes_token) return;
  complaint = "The token in the address is wrong. ";
  await loadSession();
}

const signIn = () => obtain("show").catch((error) => toast(`Failed: ${error.message}`, "bad"));

// Only a fresh page is sure to keep nothing that the token showed.
function signOut() {
  forgetToken();
  location.reload();
}

byId("sign").onclick = () => (hasToken() ? signOut() : signIn());
byId("locked").lastElementChild.onclick = signIn;
