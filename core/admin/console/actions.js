// An operator's actions. Each asks first, says how it went, and has the page refreshed.
//
// Each request also says what the operator was shown, and the server does nothing else: it leaves
// out any other message, or refuses with "changed" if a breaker or a backlog is no longer the same.

import { get, post } from "./api.js";
import { ask, toast } from "./dialogs.js";
import { count, date, some } from "./format.js";
import { obtain } from "./session.js";

// act resolves to whether it was done. run returns what to tell the operator, or nothing if it did nothing.
async function act(action, run) {
  try {
    const outcome = (await obtain(action)) && (await run());
    if (outcome) toast(outcome);
    return Boolean(outcome);
  } catch (error) {
    toast(`Failed: ${error.message}`, "bad");
    return false;
  } finally {
    dispatchEvent(new Event("acted"));
  }
}

// postUnlessChanged resolves to null if what the request describes has changed.
const postUnlessChanged = (path, body) => post(path, body).catch((error) => (error.changed ? null : Promise.reject(error)));

// Each order has the states in which it would do nothing.
const orders = {
  trip: { verb: "Trip", done: "Tripped", text: "It stops in every process for one cooldown, and then gets a trial.", field: "Reason (optional)", futileIf: "held" },
  hold: { verb: "Hold", done: "Holding", text: "It stops in every process until someone resets it. Its messages wait.", field: "Reason (optional)", futileIf: "held" },
  reset: { verb: "Reset", done: "Reset", text: "Its breaker closes in every process, without a trial.", futileIf: "closed" },
};

export const order = (action, line) =>
  act(action, async () => {
    const { verb, done, text, field, futileIf } = orders[action];
    const { kind, name } = line;
    let [seen, warning, reason] = [line, "", ""];
    for (;;) {
      const state = seen.breaker === "held" && !warning ? `It is held${seen.last_error ? ` (${seen.last_error})` : ""}. ` : "";
      reason = await ask({ title: `${verb} ${kind} “${name}”?`, warning, text: state + text, verb, field, value: reason });
      if (reason === null) return;
      const request = { kind, name, reason: reason || undefined, if_breaker: seen.breaker, if_since: seen.since };
      if (await postUnlessChanged(`api/${action}`, request)) return `${done} “${name}”.`;

      seen = await readBreaker(kind, name);
      warning = `“${name}” has changed since you looked, so nothing was done. It is now ${seen.breaker}${seen.last_error ? `: ${seen.last_error}` : "."}`;
      if (seen.breaker === futileIf) return toast(warning, "bad");
    }
  });

async function readBreaker(kind, name) {
  const { topics, dependencies, subscriptions } = await get("api/status");
  const entries = { topic: topics, dependency: dependencies, subscription: subscriptions }[kind];
  return entries.find((entry) => entry[kind] === name) ?? { breaker: "closed" };
}

export const skipBlocked = (topic, { key, id, since }) =>
  act("skip", async () => {
    const text = `Message “${id}” becomes a dead letter, and the later ones of its key go on without it.`;
    if ((await ask({ title: `Skip a message of “${topic}”?`, text, verb: "Skip" })) === null) return;
    if (await postUnlessChanged("api/skip", { topic, key, id, if_since: since })) return `Skipped “${id}”.`;
    toast(`“${id}” no longer blocks its key as it did, so it was not skipped.`, "bad");
  });

export const skipParked = ({ subscription, id, since }) =>
  act("skip", async () => {
    const text = `The later messages of its key go on without “${id}”. It is kept in quarantine, and if it is replayed it comes after them.`;
    if ((await ask({ title: `Skip a message of “${subscription}”?`, text, verb: "Skip" })) === null) return;
    if (await postUnlessChanged("api/skip", { subscription, id, if_since: since })) return `Skipped “${id}”.`;
    toast(`“${id}” no longer blocks its key as it did, so it was not skipped.`, "bad");
  });

export const skipDelivery = (subscription) =>
  act("skip", async () => {
    const text = "The message is quarantined in place of its next try, and its key goes on without it.";
    const id = await ask({ title: `Skip a message of “${subscription}”?`, text, verb: "Skip", field: "Message id", required: true });
    if (id === null) return;
    await post("api/skip", { subscription, id });
    return `“${id}” will be quarantined.`;
  });

export const purge = (topic) =>
  act("purge", async () => {
    for (let warning = ""; ; warning = "More messages were committed into the backlog meanwhile, so nothing was deleted.") {
      const { count: total, through } = await post("api/purge", { topic, dry_run: true });
      if (total === 0) return `“${topic}” has no pending messages.`;
      const text = `They will never be delivered, and can't be brought back. Messages added to “${topic}” from now on are spared.`;
      if ((await ask({ title: `Delete ${some(total, "pending message")}?`, warning, text, verb: "Purge", danger: true })) === null) return;

      const request = (done) => ({ topic, through, limit: Math.min(total - done, 10_000) });
      let reply = await postUnlessChanged("api/purge", { ...request(0), if_count: total });
      if (!reply) continue;
      let done = reply.count;
      while (reply.more && done < total) {
        toast(`Purged ${count(done)} of ${count(total)}…`);
        reply = await post("api/purge", request(done));
        done += reply.count;
      }
      return `Purged ${some(done, "message")}.`;
    }
  });

const changes = {
  replay: {
    verb: "Replay",
    done: "Replayed",
    text: "Each gets a fresh start with its own id. One that blocks its key keeps its place, and any other comes behind the later messages of its key.",
    none: "No messages match.",
  },
  drop: {
    verb: "Drop",
    done: "Dropped",
    text: "Dropping deletes for good: what is dropped can't be replayed.",
    none: "There is nothing to drop. To drop what consumers are still retrying, tick it, or choose the state “dead”.",
    danger: true,
  },
};

function scopeOf(action, { shelf_ids, topic, subscription, id, reason, since, states }, found) {
  if (shelf_ids) {
    const missing = shelf_ids.length - found;
    return `Only what you picked${missing > 0 ? `, less ${count(missing)} of the ${count(shelf_ids.length)}, gone or outside the filters` : ""}.`;
  }
  const filters = Object.entries({ topic, subscription, id, reason, state: states?.[0] }).filter(([, value]) => value);
  const terms = [...filters.map(([name, value]) => `${name} “${value}”`), ...(since ? [`since ${date(since)}`] : [])];
  const spared = action === "drop" && !states && !id;
  const retrying = !states || states[0] === "dead" ? `, ${spared ? "except" : "with"} any that consumers are still retrying` : "";
  return `${terms.length > 0 ? `All that match ${terms.join(", ")}` : "All, of every topic and subscription"}${retrying}.`;
}

const mostShelfIDs = 100;

// split keeps each request within the server's limit on shelf ids.
function split(selection) {
  const ids = selection.shelf_ids;
  if (!ids) return [selection];
  const part = (_, i) => ({ ...selection, shelf_ids: ids.slice(i * mostShelfIDs, (i + 1) * mostShelfIDs) });
  return Array.from({ length: Math.ceil(ids.length / mostShelfIDs) }, part);
}

// plan counts a selection, and returns the requests that act on exactly the messages counted.
async function plan(path, selection) {
  const found = { total: 0, more: false, requests: [] };
  for (const part of split(selection)) {
    const reply = await post(path, { ...part, dry_run: true, batches: true, limit: 100_000 });
    found.total += reply.count;
    found.more ||= reply.more;
    found.requests.push(...(reply.batches ?? []).map((batch) => ({ ...part, ...batch })));
  }
  return found;
}

// change replays or drops what matches now, and nothing that dies while the operator is being asked.
export const change = (action, selection) =>
  act(action, async () => {
    const { verb, done: past, text, none, danger } = changes[action];
    const path = `api/dead/${action}`;
    const { total, more, requests } = await plan(path, selection);
    if (total === 0) return toast(selection.shelf_ids ? "None of the selected messages is still there, within the filters." : none);
    const title = `${verb} ${more ? "the oldest " : ""}${some(total, "message")}?`;
    if ((await ask({ title, text: `${scopeOf(action, selection, total)} ${text}`, verb, danger })) === null) return;
    let done = 0;
    for (const request of requests) {
      done += (await post(path, request)).count;
      toast(`${past} ${count(done)} of ${count(total)}…`);
    }
    return `${past} ${some(done, "message")}.${done < total ? ` The other ${count(total - done)} had gone or changed meanwhile.` : ""}`;
  });
