// Every path is relative, so that the console works under any prefix.

const tokenKey = `outfuse token ${location.pathname}`;

// The token lasts as long as the tab. It is no cookie, so no other site can make the browser send it.
export const currentToken = () => sessionStorage.getItem(tokenKey);
export const hasToken = () => currentToken() !== null;
export const setToken = (token) => sessionStorage.setItem(tokenKey, token);
export const forgetToken = () => sessionStorage.removeItem(tokenKey);

async function request(path, options, patience, token = currentToken()) {
  const headers = { ...options.headers };
  if (token !== null) headers.Authorization = `Bearer ${token}`;
  let response;
  try {
    // A page's own address may have a password in it, which fetch refuses.
    const url = new URL(path, location.origin + location.pathname);
    response = await fetch(url, { ...options, headers, signal: AbortSignal.timeout(patience) });
  } catch {
    throw new Error("the server doesn't answer");
  }
  const reply = await response.json().catch(() => ({ error: `the server answers HTTP ${response.status}` }));
  const { status } = response;
  if (reply.error) throw Object.assign(new Error(reply.error), { refused: status >= 400 && status < 500, changed: status === 412 });
  return reply;
}

export const get = (path, token) => request(path, {}, 15_000, token);

export const post = (path, body) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) }, 60_000);
