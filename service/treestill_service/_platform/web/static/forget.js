// Drops the drafts of rows, and nothing that other applications on this host have stored.
const root = new URL("..", import.meta.url).pathname;
for (const key of Object.keys(sessionStorage)) if (key.startsWith(root)) sessionStorage.removeItem(key);
