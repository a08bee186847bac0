// @ts-check
// Calls the gateway as the signed-in user, and renews the access token when it runs out.

/** Each page has a session of its own, so that one tab can be the admin and another a listener. */
const SESSION = `session ${location.pathname}`;
/** How often a request with an idempotency key is sent before its failure is shown. */
const KEYED_TRIES = 3;
const RETRY_MS = 1000;
const WAIT_STEP_MS = 300;
/** A saga gives a step 30 seconds, and then undoes the earlier ones. */
const WAIT_LIMIT_MS = 45_000;

/** @typedef {{access_token: string, refresh_token: string}} Tokens */

/** @type {Tokens | null} */
let tokens = JSON.parse(sessionStorage.getItem(SESSION) ?? "null");
/** @type {Promise<void> | null} */
let renewal = null;

/** @typedef {{body?: unknown, headers?: Record<string, string>}} Options */

/** A reply that is no success, or with status 0 no reply at all. Its message is fit for the user. */
export class Problem extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/**
 * @param {string} method
 * @param {string} path
 * @param {Options} options A `Blob` is sent as it is, all else as JSON.
 */
export async function send(method, path, options = {}) {
  let reply = await sendOnce(method, path, options);
  if (reply.status === 401 && tokens) {
    // A refresh token works once, so calls that fail together share one renewal.
    await (renewal ??= renew().finally(() => (renewal = null)));
    reply = await sendOnce(method, path, options);
  }
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => ({}));
  throw new Problem(reply.status, problem.detail ?? `The reply was ${reply.status}.`);
}

/** @param {string} method @param {string} path @param {Options} [options] @returns {Promise<any>} */
export async function call(method, path, options) {
  return JSON.parse((await (await send(method, path, options)).text()) || "null");
}

export const get = (/** @type {string} */ path) => call("GET", path);
export const post = (/** @type {string} */ path, /** @type {unknown} */ body = {}) => call("POST", path, { body });

/**
 * Every item of a list that belongs to one user.
 * @param {string} path
 * @returns {Promise<any[]>}
 */
export async function all(path, after = "") {
  const page = await get(`${path}?limit=200${after && `&after=${after}`}`);
  return page.next ? [...page.items, ...(await all(path, page.next))] : page.items;
}

/**
 * Starts something that moves money, and waits until it is no longer pending. Every try has the same key, so a
 * lost reply cannot make it happen twice.
 * @param {string} path
 * @param {unknown} body
 * @param {string} outcomes Where to read it, by its id.
 */
export async function pay(path, body, outcomes) {
  const options = { body, headers: { "idempotency-key": uuid() } };
  /** @type {any} */
  let thing;
  for (let tries = 1; !thing; tries++) {
    thing = await call("POST", path, options).catch((problem) => {
      if (tries === KEYED_TRIES || (problem.status > 0 && problem.status < 500)) throw problem;
      return sleep(RETRY_MS);
    });
  }
  for (const end = Date.now() + WAIT_LIMIT_MS; thing.status === "pending" && Date.now() < end;) {
    await sleep(WAIT_STEP_MS);
    thing = await get(`${outcomes}/${thing.id}`).catch(() => thing);
  }
  return thing;
}

export const isSignedIn = () => tokens !== null;

/** @param {Record<string, string>} credentials */
export async function signIn({ email, password }) {
  keep(await post("/auth/login", { email, password }));
}

/** Reloads the page, so that nothing of the user's stays on it. */
export async function signOut() {
  const body = { refresh_token: tokens?.refresh_token };
  keep(null);
  await post("/auth/logout", body).finally(() => location.reload());
}

/** `crypto.randomUUID` is missing on plain HTTP, which is how a phone reaches a laptop's stack. */
export function uuid() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  const hex = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  return hex.replace(/(.{8})(.{4}).(.{3}).(.{3})/, "$1-$2-4$3-8$4-");
}

export const sleep = (/** @type {number} */ ms) => new Promise((wake) => setTimeout(wake, ms));

/** @param {string} method @param {string} path @param {Options} options */
function sendOnce(method, path, { body, headers }) {
  const isJson = body !== undefined && !(body instanceof Blob);
  return fetch(path, {
    method,
    body: isJson ? JSON.stringify(body) : /** @type {Blob | undefined} */ (body),
    headers: {
      ...headers,
      ...(isJson && { "content-type": "application/json" }),
      ...(tokens && !path.startsWith("/auth/") && { authorization: `Bearer ${tokens.access_token}` }),
    },
  }).catch(() => Promise.reject(new Problem(0, "The gateway does not answer.")));
}

async function renew() {
  const reply = await sendOnce("POST", "/auth/refresh", { body: { refresh_token: tokens?.refresh_token } });
  if (reply.ok) return keep(await reply.json());
  // Any other failure is an outage, which is no reason to sign the user out.
  if (reply.status !== 401) throw new Problem(reply.status, "Your session cannot be renewed just now.");
  keep(null);
  location.reload();
}

/** @param {Tokens | null} next */
function keep(next) {
  tokens = next;
  sessionStorage.setItem(SESSION, JSON.stringify(next));
}
