// The token lasts as long as the tab. Apart from logging in, every request is a GET.

const KEY = `kilonova-token ${location.pathname}`;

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

/** Parameters that are empty are left out. */
export async function get(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const token = sessionStorage.getItem(KEY);
  const reply = await send(`${path}?${query}`, { headers: { "X-Auth-Token": token } });
  const current = () => token === sessionStorage.getItem(KEY);
  if (current() && reply.status === 401) logOut("The login has expired.");
  if (current() && reply.status === 403) logOut("Only an admin may see the dashboard.");
  const answer = await parsed(reply);
  if (!current()) throw new Error("The login has ended.");
  return answer;
}

export const ask = (question, parameters) => get(`kilonova/v1/${question}`, parameters);

function send(url, options) {
  return fetch(url, { cache: "no-store", ...options }).catch(() => {
    throw new Error("The API does not answer.");
  });
}

async function parsed(reply) {
  const body = await reply.json().catch(() => null);
  if (reply.ok && body) return body;
  throw new Error(Object.values(body ?? {})[0]?.message ?? `The API answered ${reply.status}.`);
}
