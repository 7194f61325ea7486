// What each part of the page shows.

const causes = {
  'rate-limit': 'over the rate limit', 'degraded': 'degraded by a switch', 'breaker-open': 'breaker open', 'budget': 'budget spent',
  'deadline': 'origin too slow', 'origin-error': 'origin failed', 'panic': 'handler panicked', 'hot-key': 'uncacheable hot key',
};
const breakerTones = {'closed': 'good', 'half-open': 'warn', 'open': 'bad'};
const listCauses = outcomes => ranked(outcomes, 'reason').slice(0, 3).map(([reason]) => causes[reason] ?? reason).join(', ');

function showStatus(status, samples, forecast) {
  const outcomes = lately(samples);
  showFacts(status);
  showVerdict(findingsOf(status, outcomes, forecast, samples.length > 0));
  showEnds(outcomes, samples);
  show('budgets', status.dependencies.filter(d => inUse(status, d)).map(d => budgetView(d, samples)));
  showRoutes(status, outcomes);
  show('switches', orElse(status.switches.map(switchRow), 'No route or feature is registered.'));
  show('breakers', breakersOf(status).map(breakerRow));
  show('overrides', status.overrides.map(o => overrideRow(o, status)));
  show('limit-target', limitOptions(status));
  showForecast(forecast, status);
  show('hot', orElse(status.hot_keys.slice(0, 7).map(hotRow), 'No key stands out.'));
}

function showFacts({instance, redis, local}) {
  const fleet = redis.find(r => r.up) ?? redis[0];
  show('facts', el('code', {}, instance),
    redis.map(r => pill(r.up ? 'good' : 'bad', `${r.role === 'standby' ? 'Standby' : 'Redis'} ${r.up ? 'up' : 'down'}`)),
    fleet ? el('span', {title: fleet.instances.join('\n')}, count(fleet.instances.length, 'instance')) : el('span', {}, 'no Redis'),
    el('span', {}, `${count(local.entries, 'entry', 'entries')}, local tier ${percent(local.bytes / local.max_bytes)} full`));
}

function findingsOf(status, outcomes, forecast, measured) {
  const findings = [
    ...status.findings.map(f => ({...f, tone: f.urgent ? 'bad' : 'warn'})),
    ...trafficFindings(outcomes),
    avalanche(forecast, status) && {tone: 'warn', problem: peakText(forecast, status), response: 'That may be more than the origin can refill at once. The budget will pace the fills, and stale copies serve where they may.'},
  ].filter(Boolean).sort((a, b) => (b.tone === 'bad') - (a.tone === 'bad'));
  const total = rateOf(outcomes);
  const response = total ? `${number(total)} requests a second, ${percent(rateOf(outcomes, 'local', 'redis') / total)} of them from fresh entries.` : 'No requests are arriving.';
  return findings.length ? findings : [{tone: 'good', problem: 'Nothing is wrong.', response: measured ? response : 'Measuring the traffic…'}];
}

function trafficFindings(outcomes) {
  const limited = outcomes.filter(o => o.reason === 'rate-limit');
  const spared = outcomes.filter(o => o.reason in causes && !['rate-limit', 'degraded'].includes(o.reason));
  const part = some => percent(rateOf(some) / rateOf(outcomes));
  const routes = some => ranked(some, 'route').slice(0, 3).map(([route]) => `"${route}"`).join(', ');
  const answers = {stale: 'a stale copy', fallback: 'the fallback', refused: 'a 503', origin: "the origin's error"};
  return [
    spared.length && {
      tone: spared.every(o => o.end === 'stale') ? 'warn' : 'bad',
      problem: `${part(spared)} of requests get no fresh answer, on ${routes(spared)}: ${listCauses(spared)}.`,
      response: `Each second, ${ranked(spared, 'end').map(([end, rate]) => `${number(rate)} get ${answers[end] ?? end}`).join(', ')}.`,
    },
    limited.length && {tone: 'warn', problem: `${part(limited)} of requests are over the rate limit, on ${routes(limited)}.`, response: 'They get a 429 with Retry-After.'},
  ];
}

function showVerdict(findings) {
  const most = 6;
  show('verdict', findings.slice(0, most).map(f => el('div', {class: `finding ${f.tone}`}, el('strong', {}, f.problem), f.response)),
    findings.length > most && small(`${findings.length - most} more findings show in the panels below.`));
  document.title = findings[0].tone === 'good' ? 'Snowshed' : `(${findings.length}) Snowshed`;
}

function showEnds(outcomes, samples) {
  show('ends', ends.map(end => {
    const rate = rateOf(outcomes, end);
    return el('div', {class: `tile ${end}`}, end[0].toUpperCase() + end.slice(1), el('b', {}, number(rate)), small(percent(rate / rateOf(outcomes))));
  }));
  const peak = Math.max(1, ...samples.map(s => rateOf(s.outcomes))), width = widthOf(samples);
  const layers = ends.map((end, i) => area(end, samples.map(s => rateOf(s.outcomes, ...ends.slice(0, i + 1))), width, peak));
  show('ends-chart', picture('chart', 'Requests a second, stacked by where they end', width, 100, layers.reverse()),
    axis(`${duration(sum(samples.map(s => s.seconds)) + width - samples.length)} ago`, `peak ${number(peak)} a second`, 'now'));
}

const widthOf = samples => Math.max(30, samples.length);

function inUse(status, {name, budget}) {
  return name !== 'default' || budget.admitted > 0 || status.dependencies.length === 1 || status.routes.some(r => r.dependency === name);
}

// load also counts the calls that came and went between two polls.
const load = b => Math.max(b.in_flight, Math.min(b.limit, b.calls * b.latency_ns / 1e9));

function budgetView({name, budget, shards}, samples) {
  const history = samples.map(s => named(s.budgets, name)).filter(Boolean), last = history.at(-1), width = widthOf(samples);
  const top = 1.1 * Math.max(1, ...history.map(b => Math.max(b.limit, load(b))));
  const details = [
    `${number(last?.calls ?? 0)} calls a second`, budget.latency_ns && `${duration(budget.latency_ns / 1e9)} each`,
    budget.queued && `${number(budget.queued)} waiting`, last?.refusals && `${number(last.refusals)} refused a second`,
    budget.max_rate && `capped at ${number(budget.max_rate)} a second`, shards && count(shards.count, 'shard'),
  ];
  return el('div', {class: 'budget'},
    el('div', {class: 'between'}, el('b', {}, name), pill(budget.queued || last?.refusals ? 'bad' : 'good', `${budget.in_flight} of ${budget.limit} in flight`)),
    picture('chart low', `Calls in flight to ${name}, under its limit`, width, 100,
      area('origin', history.map(load), width, top), el('path', {class: 'limit', d: steps(history.map(b => b.limit), width, top)})),
    small(present(details).join(' · ')));
}

function showRoutes(status, outcomes) {
  const headings = ['Route', 'Per second', 'Where they end', 'Hits', 'Rate limit', 'Budget', 'Why not from the cache'];
  show('routes', el('table', {},
    el('thead', {}, el('tr', {}, headings.map(text => el('th', {scope: 'col'}, text)))),
    el('tbody', {}, status.routes.map(route => routeRow(route, outcomes.filter(o => o.route === route.name))))));
}

function routeRow(route, outcomes) {
  const total = rateOf(outcomes), reasons = outcomes.filter(o => o.reason && o.reason !== 'refreshing');
  const layers = ends.map((end, i) => el('rect', {class: end, height: 1, width: rateOf(outcomes, ...ends.slice(0, i + 1)) / total || 0}));
  const label = ranked(outcomes, 'end').map(([end, rate]) => `${end} ${percent(rate / total)}`).join(', ') || 'no requests';
  const cells = [
    el('b', {}, route.name), number(total), picture('bar', label, 1, 1, el('title', {}, label), layers.reverse()),
    total ? percent(rateOf(outcomes, 'local', 'redis') / total) : '–', route.rate || '–', route.dependency,
  ];
  return el('tr', {}, cells.map(cell => el('td', {}, cell)), el('td', {class: reasons.some(o => o.reason in causes) ? 'bad' : ''}, listCauses(reasons) || '–'));
}

const pathOf = (kind, name) => `${kind}/${encodeURIComponent(name)}`;

// action is a button that sends a PUT with a body, or a DELETE without one.
function action(text, subject, path, body, more = {}) {
  return el('button', {'data-path': path, 'data-body': body ? JSON.stringify(body) : '', 'aria-label': `${text}: ${subject}`, ...more}, text);
}

function switchRow({name, mode, share, release}) {
  const path = pathOf('degrade', name), subject = `switch ${name}`;
  const button = (text, value, tone) => action(text, subject, path, {mode: value}, {'aria-pressed': mode === value, class: tone});
  return row(path, grow(el('b', {}, name), ' ', share > 0 && pill('warn', `${percent(share)} ${release ? 'on the previous handler' : 'degraded'}`)),
    el('span', {class: 'buttons'}, button('Auto', 'auto', ''), button('On', 'on', 'warn'), button('Off', 'off', 'warn'),
      el('form', {'data-share': path}, el('input', {type: 'number', min: 0, max: 100, step: 'any', required: '', placeholder: 'share %', title: 'Press Enter to set the share', 'aria-label': `Share in percent: ${subject}`}))));
}

function breakersOf({breakers, dependencies}) {
  // The default dependency's breaker is no route's, and few programs use it.
  const used = b => b.of !== 'dependency' || b.name !== 'default' || b.held || b.state !== 'closed';
  return [...breakers.filter(used), ...dependencies.flatMap(d => d.shards?.troubled.map(shard => shard.breaker) ?? [])];
}

function breakerRow({name, of, state, held, failures}) {
  const path = pathOf('breaker', name), subject = `breaker ${name}`;
  const hold = value => action(`Hold ${value}`, subject, path, {hold: value}, {'aria-pressed': held && state === value, class: 'warn'});
  return row(`${of} ${path}`, grow(el('b', {}, name), ' ', pill(breakerTones[state], held ? `held ${state}` : state), ' ', state === 'closed' && failures > 0 && small(`${failures} failed in a row`)),
    el('span', {class: 'buttons'}, hold('open'), hold('closed'), action('Reset', subject, path)));
}

function overrideRow({kind, name, what, reason, expires, time}, status) {
  const until = expires ? `ends in ${duration(Math.max(1, (Date.parse(expires) - Date.parse(status.time)) / 1000))}` : 'until cleared';
  return row(pathOf(kind, name), pill('warn', 'override'), grow(what, ' ', small(present([`since ${clock(time)}`, until, reason]).join(' · '))), action('Clear', what, pathOf(kind, name)));
}

function limitOptions({routes, dependencies}) {
  const option = (text, kind, name, field) => el('option', {'data-key': text, 'data-target': pathOf(kind, name), value: `${field} ${name}`}, text);
  return [
    ...dependencies.flatMap(({name}) => [option(`${name}: calls at once`, 'budget', name, 'max_in_flight'), option(`${name}: calls a second`, 'budget', name, 'max_rate')]),
    ...routes.map(({name}) => option(`${name}: rate per client`, 'rate', name, 'rate')),
  ];
}

// avalanche reports whether more entries expire in one second than the budgets can fill in one.
function avalanche(forecast, {dependencies}) {
  const capacity = sum(dependencies.filter(d => d.budget.latency_ns).map(({budget}) => Math.min(budget.max_rate || Infinity, budget.limit * 1e9 / budget.latency_ns)));
  return capacity > 0 && forecast.peak > Math.max(capacity, 100);
}

function peakText(forecast, status) {
  const seconds = forecast.peak_in_seconds - (Date.parse(status.time) - Date.parse(forecast.time)) / 1000;
  return `${count(forecast.peak, 'entry expires', 'entries expire')} in the busiest second, ${seconds < 1 ? 'about now' : `${duration(Math.round(seconds))} from now`}.`;
}

function showForecast(forecast, status) {
  const top = Math.max(1, ...forecast.per_minute), danger = avalanche(forecast, status);
  const bars = forecast.per_minute.map((n, minute) => {
    const height = n && Math.max(2, 100 * n / top), tone = danger && minute === Math.floor(forecast.peak_in_seconds / 60) ? 'refused' : 'redis';
    return el('rect', {class: tone, x: minute, width: 0.8, y: 100 - height, height}, el('title', {}, `${count(n, 'entry', 'entries')} in minute ${minute + 1}`));
  });
  show('forecast', el('p', {class: danger ? 'bad' : ''}, forecast.peak ? peakText(forecast, status) : 'Nothing expires within the hour.', ' ',
    small(`${number(sum(forecast.per_minute))} within the hour, ${number(forecast.later)} later.`)),
    picture('chart', 'Entries that expire in each minute of the next hour', 60, 100, bars), axis('now', '15', '30', '45', '60 min'));
}

function hotRow({route, url, per_second, cached}) {
  return row(route + url, grow(url ? el('code', {}, url) : small('an identified caller’s URL')), !cached && pill('warn', 'not cached'), small(route), el('b', {}, `${number(per_second)}/s`));
}

function showChanges(audit, warmups) {
  show('warmups', warmups.slice(0, 4).map(w => row(w.id, pill(w.state === 'done' && !w.failed ? 'good' : 'warn', w.state),
    grow(`Warm-up ${w.id}: ${w.filled + w.fresh} of ${w.pages} pages cached, ${w.failed} failed `, w.failures && small(`${w.failures[0].url}: ${w.failures[0].cause}`)),
    w.state === 'running' && action('Cancel', `warm-up ${w.id}`, pathOf('warm', w.id)))));
  show('audit', orElse(audit.slice(0, 15).map(e => row(e.time, small(clock(e.time)), grow(e.what, ' ', small(e.reason)),
    small(e.reach === 'fleet' ? `fleet, from ${e.instance}` : 'this instance'))), 'Nothing has been changed by hand.'));
}

function showExplanation({entries, per_user, why}) {
  show('explanation', why && el('li', {}, `No shared entry serves it: ${why}.`), entries.map(entryRow),
    per_user > 0 && el('li', {}, small(`${count(per_user, 'entry', 'entries')} of single users, not shown.`)));
}

function entryRow(e) {
  const details = [
    `route ${e.route}`, `${e.tier} tier`, e.reason, e.status && `status ${e.status}`, `age ${duration(e.age_seconds)}`,
    e.fresh_for_seconds > 0 && `fresh for ${duration(e.fresh_for_seconds)}`, e.usable_for_seconds > 0 && `usable for ${duration(e.usable_for_seconds)}`,
    e.tags && `tags ${e.tags.join(', ')}`, e.vary && `varies on ${e.vary.join(', ')}`,
  ];
  return row(e.key, pill(e.state === 'fresh' ? 'good' : 'warn', e.state), grow(el('code', {}, e.key), el('br', {}), small(present(details).join(' · '))));
}
