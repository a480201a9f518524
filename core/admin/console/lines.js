// A line is a topic, a dependency or a subscription, in one shape.

const staleSeconds = 60;

export const keyOf = ({ kind, name }) => `${kind}/${name}`;

// The conditions of a line, worst first.
const conditions = [
  { label: "open", tone: "bad", applies: (line) => line.breaker === "open" || line.breaker === "half-open" },
  { label: "paused", tone: "warn", applies: (line) => line.breaker === "closed" && line.paused_until },
  { label: "blocked", tone: "warn", applies: (line) => line.breaker === "closed" && line.blocked > 0 },
  { label: "held", tone: "held", applies: (line) => line.breaker === "held" },
  { label: "erring", tone: "warn", applies: onlyFails },
  { label: "behind", tone: "warn", applies: (line) => line.oldest_seconds >= staleSeconds },
  { label: "closed", tone: "good", applies: (line) => line.traffic?.failed_at },
  { label: "closed", tone: "good", applies: (line) => line.letters > 0 },
  { label: "closed", tone: "good", applies: () => true },
];

// onlyFails finds what gets nothing through although its breaker is closed, as when every message is unsendable.
function onlyFails({ traffic, stepSeconds }) {
  const lastStep = (counts) => counts.slice(-staleSeconds / stepSeconds).findLastIndex((n) => n > 0);
  return traffic && lastStep(traffic.failed) > lastStep(traffic.succeeded);
}

// linesOf sorts the worst first, and otherwise by what seldom changes, so that rows stand still.
export function linesOf(status, traffic) {
  const trafficOf = new Map(traffic.lines.map((line) => [keyOf(line), line]));
  const parkedOf = (subscription) => status.parked_keys?.filter((parked) => parked.subscription === subscription);
  const shape = (kind) => (entry) => {
    const line = { ...entry, kind, name: entry[kind], stepSeconds: traffic.step_seconds };
    line.traffic = trafficOf.get(keyOf(line));
    if (kind === "subscription") line.parked_keys = parkedOf(line.name);
    line.letters = kind === "dependency" ? undefined : line.dead + (line.quarantined ?? 0);
    line.lettersCapped = line.dead_capped || line.quarantined_capped;
    line.rank = conditions.findIndex((condition) => condition.applies(line));
    line.condition = conditions[line.rank];
    line.began = line.since ? Date.parse(line.since) : 0;
    return line;
  };
  return [
    ...status.dependencies.map(shape("dependency")),
    ...status.subscriptions.map(shape("subscription")),
    ...status.topics.map(shape("topic")),
  ].sort((a, b) => a.rank - b.rank || a.began - b.began);
}

export const toneOf = (state) => ({ closed: "good", open: "bad", "half-open": "warn", held: "held" })[state];
