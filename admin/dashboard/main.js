// Signing in, polling, and the controls.

const pollEvery = 1000, forecastEvery = 10_000, patience = 5000, receiptLife = 8000;
const base = location.origin + location.pathname.replace(/\/?$/, '/');

// The token stays out of storage, which the application's own pages could read.
let token = '', polling, receiptTimer, forecast, forecastTime = 0, lastHeard;
// round tells the latest poll from one that a change or a sign-out has overtaken.
let round = 0;

class Unauthorised extends Error {}

async function call(method, path, body) {
  const headers = token ? {Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`} : {};
  const response = await fetch(base + path, {method, headers, body: body && JSON.stringify(body), signal: AbortSignal.timeout(patience)});
  if (response.status === 401) throw new Unauthorised('That token was refused.');
  const answer = await response.json().catch(() => null);
  if (!response.ok || !answer) throw new Error(answer?.detail ?? `Unexpected answer, with status ${response.status}.`);
  return answer;
}

async function currentForecast() {
  if (Date.now() - forecastTime > forecastEvery) [forecast, forecastTime] = [await call('GET', 'forecast'), Date.now()];
  return forecast;
}

async function poll() {
  clearTimeout(polling);
  const mine = ++round;
  try {
    const status = await call('GET', 'status');
    const [expiries, audit, warmups] = await Promise.all([currentForecast(), call('GET', 'audit'), call('GET', 'warm')]);
    if (mine !== round) return;
    lastHeard = Date.now();
    showStatus(status, record(status), expiries);
    showChanges(audit, warmups);
    showScreen('live');
  } catch (error) {
    if (mine !== round) return;
    if (error instanceof Unauthorised) return signOut(token && error.message);
    showVerdict([{tone: 'bad', problem: 'This instance is not answering the dashboard.', response: `${error.message}${lastHeard ? ` The figures below are from ${clock(lastHeard)}.` : ''}`}]);
    showScreen('lost');
  }
  polling = setTimeout(poll, pollEvery);
}

function showScreen(screen) {
  Object.assign(document.querySelector('main'), {hidden: screen === 'sign-in', className: screen});
  $('sign-in').hidden = screen !== 'sign-in';
  $('sign-out').hidden = !token;
}

function signOut(message) {
  clearTimeout(polling);
  round++;
  token = '';
  show('facts');
  show('sign-in-error', message);
  showScreen('sign-in');
  $('token').focus();
}

function tell(tone, text) {
  clearTimeout(receiptTimer);
  $('receipt').className = tone;
  show('receipt', text);
  receiptTimer = setTimeout(() => show('receipt'), receiptLife);
}

async function change(method, path, body) {
  try {
    const receipt = await call(method, path, {...body, reason: $('reason').value});
    tell(receipt.reach === 'fleet' ? 'good' : 'warn', receipt.detail ?? 'Done.');
  } catch (error) {
    tell('bad', error.message);
  }
  await poll();
}

function override(path, body) {
  const ramp = path.startsWith('degrade/') && $('ramp').value || undefined;
  return change('PUT', path, {...body, ramp, expires_in: $('expiry').value || undefined});
}

const forms = {
  'sign-in'(form) {
    token = $('token').value.trim();
    form.reset();
    return poll();
  },
  purge() {
    const by = $('purge-by').value, text = $('purge-value').value.trim();
    return change('POST', 'purge', {[by]: by === 'tags' ? text.split(/\s*,\s*/) : [text], soft: $('purge-soft').checked});
  },
  limit() {
    const [option] = $('limit-target').selectedOptions, [field] = option.value.split(' '), text = $('limit-value').value.trim();
    return override(option.dataset.target, {[field]: field !== 'rate' && /^\d+$/.test(text) ? Number(text) : text});
  },
  explain: () => call('GET', `explain?${new URLSearchParams({url: $('explain-url').value})}`)
    .then(showExplanation, error => show('explanation', el('li', {}, el('p', {class: 'bad'}, error.message)))),
  share(form) {
    const share = form.elements[0].valueAsNumber / 100;
    form.reset();
    return override(form.dataset.share, {share});
  },
};

document.addEventListener('submit', event => {
  event.preventDefault();
  forms[event.target.id || 'share'](event.target);
});

document.addEventListener('click', event => {
  const {path, body} = event.target.closest('button')?.dataset ?? {};
  if (path && body) override(path, JSON.parse(body));
  else if (path) change('DELETE', path);
});

$('sign-out').addEventListener('click', () => signOut());

// An authorisation function may admit this browser without a token.
poll();
