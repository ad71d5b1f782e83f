// Two real issuers on loopback. Prints their addresses. A POST to /control gives one other keys, or takes it down.
import { createServer } from "node:http";
import { once } from "node:events";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";

const GROUPS = { maria: ["makers", "validators"], victor: ["validators"], nobody: [] };
const DEVICE = "urn:ietf:params:oauth:grant-type:device_code";

function handler(url, keys) {
  const provider = new Provider(url, {
    jwks: { keys },
    cookies: { keys: ["only for tests"] },
    clients: [
      {
        client_id: "pages",
        client_secret: "s3cret +/:%",
        application_type: "native", // So that any port on loopback will do.
        redirect_uris: ["http://127.0.0.1/sign-in/callback", "http://127.0.0.1/explain/sign-in/callback"],
        grant_types: ["authorization_code", DEVICE],
      },
      { client_id: "pipeline", client_secret: "ci", grant_types: ["client_credentials"], response_types: [] },
    ],
    pkce: { required: () => true },
    claims: { email: ["email"], groups: ["groups"] },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub}@example.com`, groups: GROUPS[sub] }) }),
    features: {
      deviceFlow: { enabled: true },
      clientCredentials: { enabled: true },
      resourceIndicators: { getResourceServerInfo: () => ({ audience: "treestill", scope: "", accessTokenFormat: "jwt" }) },
    },
  });
  provider.use(async (context, next) => {
    await next();
    // Its pages would fetch a font from the internet.
    if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/g, "");
    if (context.body?.device_code) context.body.interval = 0.3;
  });
  return provider.callback();
}

async function issuer() {
  let handle, isDown, fetches = 0;
  const server = createServer(async (request, response) => {
    if (request.url === "/control") {
      const { keys, down } = await json(request);
      if (keys) handle = handler(url, keys);
      isDown = down ?? isDown;
      return response.end(JSON.stringify(fetches));
    }
    fetches += request.url.startsWith("/.well-known");
    return isDown ? request.socket.destroy() : handle(request, response);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  return url;
}

console.log(await issuer(), await issuer());
console.info = () => {};
process.stdin.resume().on("end", () => process.exit());
