// The token lasts as long as the tab. No request changes the cloud.

const KEY = `kilonova-token ${location.pathname}`;
const TIMEOUT_MS = 250_000; // a scheduler gives up after 240 s

export const session = new EventTarget();
export const isLoggedIn = () => sessionStorage.getItem(KEY) !== null;

export async function logIn({ user: name, password, project, domain: domainName }) {
  const domain = domainName ? { name: domainName } : { id: "default" };
  const identity = { methods: ["password"], password: { user: { name, password, domain } } };
  const scope = project ? { project: { name: project, domain } } : undefined;
  const reply = await send("identity/v3/auth/tokens", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ auth: { identity, scope } }),
  });
  const { token } = await parsed(reply);
  if (!token.project) throw new Error("This user has no default project. Name one.");
  sessionStorage.setItem(KEY, reply.headers.get("X-Subject-Token"));
}

export function logOut(reason = "") {
  sessionStorage.removeItem(KEY);
  session.dispatchEvent(new CustomEvent("ended", { detail: reason }));
}

const pending = new Map();

/** Parameters that are empty are left out. Panels that ask the same at once share one request. */
export function get(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const url = `${path}?${query}`, key = `${sessionStorage.getItem(KEY)} ${url}`;
  if (!pending.has(key)) pending.set(key, request(url).finally(() => pending.delete(key)));
  return pending.get(key);
}

async function request(url, options = {}) {
  const token = sessionStorage.getItem(KEY);
  const headers = { "X-Auth-Token": token, "Content-Type": "application/json" };
  const reply = await send(url, { headers, ...options });
  const current = () => token === sessionStorage.getItem(KEY);
  if (current() && reply.status === 401) logOut("The login has expired.");
  if (current() && reply.status === 403) logOut("Only an admin may see the dashboard.");
  const answer = await parsed(reply);
  if (!current()) throw new Error("The login has ended.");
  return answer;
}

export const ask = (question, parameters) => get(`kilonova/v1/${question}`, parameters);
export const askWithBody = (question, body) =>
  request(`kilonova/v1/${question}`, { method: "POST", body: JSON.stringify(body) });

function send(url, options) {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  return fetch(url, { cache: "no-store", signal, ...options }).catch(() => {
    throw new Error("The API does not answer.");
  });
}

async function parsed(reply) {
  const body = await reply.json().catch(() => null);
  if (reply.ok && body) return body;
  const message = Object.values(body ?? {})[0]?.message ?? `The API answered ${reply.status}.`;
  throw Object.assign(new Error(message), { status: reply.status });
}
