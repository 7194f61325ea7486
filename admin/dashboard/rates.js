// Turning the counters of successive statuses into rates.

const ends = ['local', 'redis', 'stale', 'origin', 'fallback', 'refused'];
const samplesKept = 120, instancesKept = 50;

// Behind a load balancer each poll may reach another instance, so each has its own history.
const histories = new Map();

function record(status) {
  const key = `${status.instance} ${status.started}`;
  const {last, samples} = histories.get(key) ?? {samples: []};
  const seconds = last ? (Date.parse(status.time) - Date.parse(last.time)) / 1000 : 0;
  if (seconds > 0 && seconds < 0.5) return samples; // too soon to tell a rate
  if (seconds > 0) samples.push(sampleOf(last, status, seconds));
  samples.splice(0, samples.length - samplesKept);
  histories.delete(key);
  histories.set(key, {last: status, samples});
  if (histories.size > instancesKept) histories.delete(histories.keys().next().value);
  return samples;
}

function sampleOf(before, after, seconds) {
  const outcomes = after.routes.flatMap(route => route.outcomes.map(({source, reason, requests}) => {
    const earlier = named(before.routes, route.name)?.outcomes.find(o => o.source === source && o.reason === reason);
    // A request that waited for another's fill got the origin's answer too.
    const end = source === 'coalesced' ? 'origin' : source;
    return {route: route.name, end, reason, rate: (requests - (earlier?.requests ?? 0)) / seconds};
  }));
  const budgets = after.dependencies.map(({name, budget}) => {
    const earlier = named(before.dependencies, name)?.budget ?? budget;
    return {name, ...budget, calls: (budget.admitted - earlier.admitted) / seconds, refusals: (budget.refused - earlier.refused) / seconds};
  });
  return {seconds, outcomes: outcomes.filter(o => o.rate > 0), budgets};
}

const named = (list, name) => list.find(item => item.name === name);
const rateOf = (outcomes, ...wanted) => sum(outcomes.filter(o => !wanted.length || wanted.includes(o.end)).map(o => o.rate));

// lately averages over a few samples, so that figures can be read before they change.
function lately(samples) {
  const few = samples.slice(-3);
  return few.flatMap(sample => sample.outcomes.map(o => ({...o, rate: o.rate / few.length})));
}

// ranked sums outcomes by a field, the largest first.
function ranked(outcomes, field) {
  return [...Map.groupBy(outcomes, o => o[field])].map(([value, group]) => [value, rateOf(group)]).sort((a, b) => b[1] - a[1]);
}
