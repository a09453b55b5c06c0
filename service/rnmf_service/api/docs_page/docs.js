// Swagger UI, set up so that each operation works as it is first shown.

const FORM = "multipart/form-data";
const JSON_TYPE = "application/json";
const EXAMPLE_ID = /example-(?:dataset|graph|job|model|shop-model|study)\b/g;
const NAME = "API example";
const TAG = "example";
const GUIDE = `

Press **Authorize** and give your key. Each operation then works as it is shown. This page replaces an
id such as \`example-model\` with that of a small made-up example, which it creates in your project on
first use, with the tag \`${TAG}\`. The upload forms are filled in for
[counts.csv](docs/examples/counts.csv), [neighbours.csv](docs/examples/neighbours.csv) and, as newer
data, [next-day.csv](docs/examples/next-day.csv). Empty fields are not sent.`;

// A form or a query has no null: a field is left out instead.
function withoutNull({ anyOf, ...field }) {
  const kinds = anyOf?.filter((kind) => kind.type !== "null");
  if (field.default === null) delete field.default;
  return kinds?.length > 1 ? { anyOf: kinds, ...field } : { ...kinds?.[0], ...field };
}

// Swagger UI would invent a value for each field, and a default that is sent overrules a stored one.
function blankForm(schema, examples) {
  const properties = Object.entries(schema.properties).map(([name, given]) => {
    const { default: usual, pattern, minimum, maximum, minLength, ...field } = withoutNull(given);
    if ([field.format, field.items?.format].includes("binary")) return [name, field];
    if (["string", "number"].includes(typeof usual)) field.description += ` Default: \`${usual}\`.`;
    if (field.type === "array") return [name, { ...field, default: examples[name] ?? [] }];
    const choices = field.type === "boolean" ? ["true", "false"] : field.enum;
    const { description } = field;
    return [name, { type: "string", description, enum: choices, default: examples[name] ?? "" }];
  });
  const isFile = ([name]) => Number(name === "file" || name in examples);
  properties.sort((one, other) => isFile(other) - isFile(one));
  return { ...schema, properties: Object.fromEntries(properties) };
}

function prepare(spec) {
  for (const operation of Object.values(spec.paths).flatMap(Object.values)) {
    for (const each of operation.parameters ?? []) {
      each.schema = withoutNull(each.schema);
      each.description ??= each.schema.description;
    }
    const content = operation.requestBody?.content;
    if (!content?.[FORM]) continue;
    const { schema, example = {} } = content[FORM];
    const form = blankForm(spec.components.schemas[schema.$ref.split("/").pop()], example);
    operation.requestBody.content = { [JSON_TYPE]: content[JSON_TYPE], [FORM]: { schema: form } };
  }
  spec.info.description += GUIDE;
  return spec;
}

function examplesFor(authorization) {
  async function call(path, body) {
    const headers = { Authorization: authorization, Prefer: "wait=120" };
    const isJson = body && !(body instanceof FormData);
    if (isJson) headers["Content-Type"] = JSON_TYPE;
    const sending = body && { method: "POST", body: isJson ? JSON.stringify(body) : body };
    const response = await fetch(`v1/${path}`, { headers, ...sending });
    if (!response.ok) throw new Error((await response.json()).detail);
    return response.json();
  }

  async function upload(collection, file, fields) {
    const form = new FormData();
    form.append("file", await (await fetch(`docs/examples/${file}`)).blob(), file);
    for (const [name, value] of Object.entries({ name: NAME, tags: TAG, ...fields })) form.append(name, value);
    return (await call(collection, form)).id;
  }

  async function run(collection, body) {
    const inputs = body.dataset ? {} : { dataset: await find("dataset"), graph: await find("graph") };
    return call(collection, { name: NAME, tags: [TAG], params: { rank: 2 }, ...inputs, ...body });
  }

  async function fitShop(name) {
    const dataset = await upload("datasets", "till.csv", { name, row: "member", column: "item" });
    return (await run("jobs", { name, dataset, method: "mixed" })).model;
  }

  const reading = { region: "place", time: "time", value: "count", slot: "6h" };
  const kinds = {
    dataset: ["datasets", NAME, () => upload("datasets", "counts.csv", reading)],
    graph: ["graphs", NAME, () => upload("graphs", "neighbours.csv", {})],
    job: ["jobs", NAME, async () => (await run("jobs", {})).id],
    model: ["models", NAME, async () => (await run("jobs", {})).model],
    "shop-model": ["models", `${NAME} shop`, fitShop],
    study: ["studies", NAME, async () => (await run("studies", { splits: 2, resamples: 2 })).id],
  };

  async function find(kind, fresh = false) {
    const [collection, name, make] = kinds[kind];
    const query = new URLSearchParams({ name, tags: TAG, page_size: 1 });
    const [found] = fresh ? [] : (await call(`${collection}?${query}`)).items;
    return found?.id ?? make(name);
  }

  return find;
}

export async function completeRequest(request) {
  if (request.body instanceof FormData) {
    const filled = [...request.body].filter(([, value]) => value !== "");
    request.body = new FormData();
    for (const [name, value] of filled) request.body.append(name, value);
  }
  // Without its example the request is still sent, so that the page shows an answer.
  if (request.headers.Authorization) await replaceExampleIds(request).catch(console.warn);
  return request;
}

async function replaceExampleIds(request) {
  const find = examplesFor(request.headers.Authorization);
  if (decodeURIComponent(request.url).includes(`/latest?name=${NAME}`)) await find("model");
  for (const part of ["url", "body"].filter((part) => typeof request[part] === "string")) {
    for (const id of new Set(request[part].match(EXAMPLE_ID))) {
      // The other examples need theirs, so a new one is made to be deleted.
      const real = await find(id.replace("example-", ""), request.method === "DELETE");
      request[part] = request[part].replaceAll(id, real);
    }
  }
}

SwaggerUIBundle({
  dom_id: "#operations",
  spec: prepare(await (await fetch("openapi.json")).json()),
  deepLinking: true,
  tryItOutEnabled: true,
  defaultModelsExpandDepth: 0,
  validatorUrl: null,
  requestInterceptor: completeRequest,
});
