// The OpenAPI description as a page. Each GET route is a form that can be tried.

import { byId, element } from "./parts.js";

const { paths } = await (await fetch("openapi.json")).json();
for (const [path, methods] of Object.entries(paths)) {
  for (const [method, { description = "", parameters = [] }] of Object.entries(methods)) {
    const fields = parameters.map(({ name, required, schema }) =>
      element("label", {}, name, element("input", { name, required, value: schema.default ?? "", disabled: method !== "get" })),
    );
    const send = method === "get" ? [element("button", {}, "Try it")] : [];
    byId("routes").append(
      element("h2", {}, `${method.toUpperCase()} ${path}`),
      element("p", { className: "quiet" }, description),
      element("form", { action: path, className: "route" }, ...fields, ...send),
    );
  }
}
