// One line of the overview.

import { order, purge, skipBlocked, skipDelivery, skipParked } from "./actions.js";
import { fieldList, fromTemplate, keyedList, setLabel, setText } from "./dom.js";
import { count, countdown, date, rate, secondsSince, some, span } from "./format.js";
import { toneOf } from "./lines.js";

const blockedShown = 20;
// Without the token a key has no name, and its place in the list stands for one.
const firstFew = (keys = []) => keys.slice(0, blockedShown).map((key, place) => ({ ...key, place }));

export function makeRow() {
  const p = fromTemplate("line");
  let line;
  const showFields = fieldList(p.fields);
  const showBlocked = keyedList(p.blocked, (blocked) => `${blocked.key}/${blocked.id ?? blocked.place}`, () => makeBlocked(() => line.name));
  const showParked = keyedList(p.parked, (parked) => `${parked.topic}/${parked.key}/${parked.id ?? parked.place}`, makeParked);

  p.main.onclick = () => order(p.main.dataset.action, line);
  p.trip.onclick = () => order("trip", line);
  p.hold.onclick = () => order("hold", line);
  p.skip.onclick = () => skipDelivery(line.name);
  p.purge.onclick = () => purge(line.name);
  p.toggle.onclick = () => {
    p.more.hidden = !p.more.hidden;
    p.toggle.setAttribute("aria-expanded", !p.more.hidden);
    update(line);
  };

  function update(latest) {
    line = latest;
    const closed = line.breaker === "closed";
    p.root.dataset.tone = line.condition.tone;
    p.state.dataset.tone = closed ? line.condition.tone : toneOf(line.breaker);
    setText(p.state, closed ? line.condition.label : line.breaker);
    setText(p.name, line.name);
    setText(p.kind, line.reserved_for ? "reserved" : line.kind === "topic" ? "" : line.kind);
    figure(p.pending, line.pending, () => count(line.pending, line.pending_capped));
    figure(p.oldest, line.pending, () => (line.pending > 0 ? span(line.oldest_seconds) : "–"));
    figure(p.dead, line.letters, () => count(line.letters, line.lettersCapped));
    p.pending.title = line.pending_capped ? "At least this many: counting stopped here" : "";
    if (line.letters > 0 || line.lettersCapped) p.dead.href = `#dead?${new URLSearchParams({ [line.kind]: line.name })}`;
    else p.dead.removeAttribute("href");
    drawTraffic(p, line);

    const flowing = closed && !line.paused_until;
    p.main.dataset.action = flowing ? "hold" : "reset";
    setText(p.main, flowing ? "Hold" : "Reset");
    setLabel(p.main, `${p.main.textContent} ${line.name}`);
    setLabel(p.toggle, `Details of ${line.name}`);

    const error = line.last_error ?? line.traffic?.last_error;
    p.why.hidden = flowing && !line.blocked && !line.traffic?.failed_at;
    setText(p.when, p.why.hidden ? "" : when(line));
    setText(p.error, error ?? "");

    if (p.more.hidden) return;
    showFields(fieldsOf(line, error));
    showBlocked(firstFew(line.blocked_keys));
    showParked(firstFew(line.parked_keys));
    p.trip.hidden = !closed;
    p.hold.hidden = flowing || line.breaker === "held";
    p.skip.hidden = line.kind !== "subscription";
    p.purge.hidden = line.kind !== "topic";
  }
  return { root: p.root, update };
}

// figure leaves out what a kind of line doesn't have.
function figure(element, value, format) {
  element.parentElement.dataset.value = value === undefined ? "none" : value === 0 ? "zero" : "some";
  setText(element, value === undefined ? "" : format());
}

function when(line) {
  const lasted = () => span(secondsSince(line.since));
  switch (line.breaker) {
    case "held":
      return `Held for ${lasted()}`;
    case "half-open":
      return `Failing for ${lasted()} · trial running`;
    case "open":
      return `Failing for ${lasted()} · next trial ${line.next_trial ? countdown(line.next_trial) : "after one cooldown"}`;
    default:
      if (line.paused_until) return `Paused by a Retry-After · goes on ${countdown(line.paused_until)}`;
      if (line.blocked) return `${line.blocked_capped ? "At least " : ""}${some(line.blocked, "key")} blocked`;
      return `Last failed ${span(secondsSince(line.traffic.failed_at))} ago`;
  }
}

function fieldsOf(line, error) {
  const topic = line.kind === "topic";
  return [
    ["Breaker", line.breaker],
    ["Since", date(line.since)],
    ["Trips in a row", line.trips],
    ["Next trial", date(line.next_trial)],
    ["Last error", error],
    ["Reserved for", line.reserved_for],
    ["Sweeper", topic && !line.reserved_for ? (line.owner ?? "none at present") : undefined],
    ["Scheduled", topic ? count(line.scheduled, line.scheduled_capped) : undefined],
    ["Awaiting a retry", line.kind === "subscription" ? count(line.dead, line.dead_capped) : undefined],
    ["Quarantined", line.kind === "subscription" ? count(line.quarantined, line.quarantined_capped) : undefined],
    ["Waiting", line.kind === "subscription" ? count(line.waiting, line.waiting_capped) : undefined],
  ];
}

// drawTraffic stacks each step's failures on its successes. Any failure is tall enough to be seen.
function drawTraffic(p, { traffic, stepSeconds }) {
  const [height, width] = [27, 2];
  const { succeeded = [], failed = [] } = traffic ?? {};
  const scale = (height - 3) / Math.max(1, ...succeeded.map((n, i) => n + failed[i]));
  const bar = (i, base, tall) => (tall > 0 ? `M${i * width} ${height - base}h${width}v${-tall}h${-width}z` : "");
  const good = succeeded.map((n) => n && Math.max(n * scale, 1));
  p.succeeded.setAttribute("d", good.map((tall, i) => bar(i, 0, tall)).join(""));
  p.failed.setAttribute("d", failed.map((n, i) => bar(i, good[i], n && Math.max(n * scale, 3))).join(""));
  setText(p.rate, traffic ? rate(succeeded.at(-1) / stepSeconds) : "–");
}

function makeBlocked(topic) {
  const p = fromTemplate("blocked-key");
  return {
    root: p.root,
    update(blocked) {
      const retry = blocked.next_retry ? `, next ${countdown(blocked.next_retry)}` : "";
      setText(p.key, blocked.key ? `Key “${blocked.key}”` : blocked.id ? `Message “${blocked.id}”` : "A key:");
      setText(p.when, `${some(blocked.failures, "failure")} in ${span(secondsSince(blocked.since))}${retry}`);
      setText(p.error, blocked.last_error ?? "");
      p.skip.hidden = !blocked.id; // as it is without the token
      setLabel(p.skip, `Skip ${blocked.id ?? ""}`);
      p.skip.onclick = () => skipBlocked(topic(), blocked);
    },
  };
}

function makeParked() {
  const p = fromTemplate("blocked-key");
  return {
    root: p.root,
    update(parked) {
      const state = parked.state === "quarantined" ? "quarantined" : "retrying";
      setText(p.key, parked.key ? `Key “${parked.key}” of “${parked.topic}”, at “${parked.id}”:` : "A key:");
      setText(p.when, `${state} for ${span(secondsSince(parked.since))}, ${count(parked.behind, parked.behind_capped)} behind it`);
      setText(p.error, parked.last_error ?? "");
      p.skip.hidden = !parked.id; // as it is without the token
      setLabel(p.skip, `Skip ${parked.id ?? ""}`);
      p.skip.onclick = () => skipParked(parked);
    },
  };
}
