// One spelling for LLM tool definitions, whichever library generated them, and a pin for tests.
//
// Written by `drift-bot vendor`. It has no dependencies. MIT licence.
//
//     const tools = canonicalise(TOOLS);  // just before they are sent
//     assertPinned(tools, "support");     // in a test, against drift-bot.lock
//
// canonicalise runs anywhere. fingerprint and assertPinned need Node 20.16+, or a runtime like it.

/** @typedef {any} Json */
/** @typedef {Record<string, Json>} JsonObject */
/** @typedef {{ dropTitles?: boolean, sortTools?: boolean, version?: 1 }} Options */
/** @typedef {[name: string, sha256: string]} ToolHash */
/** @typedef {Map<string, string>} KeptNames */
/** @typedef {{ root: Json, dropTitles: boolean, rewrite: boolean, kept: KeptNames }} Plan */
/** @typedef {Map<string, string[]>} ReferenceUses */

// Version 1 is frozen: every table and rule below decides bytes that users have cached. It gives
// the bytes of drift-bot's canonical.py, whose functions these follow one for one.
const TOOL_KEYS = ["type", "name", "description"];
const SCHEMA_KEYS = [
  ...["input_schema", "inputSchema", "parameters", "outputSchema", "output_schema"],
  ...["parametersJsonSchema", "parameters_json_schema"],
];
const ENVELOPES = ["function", "custom", "toolSpec"];
const GROUPS = ["functionDeclarations", "function_declarations", "tools"];
const TYPED = [
  ...["format", "pattern", "minLength", "maxLength"],
  ...["minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf"],
  ...["prefixItems", "items", "minItems", "maxItems", "uniqueItems"],
  ...["properties", "required", "additionalProperties", "propertyNames"],
];
const ORDER = [
  ...["$schema", "$ref", "type", "title", "description", "enum", "const"],
  ...TYPED,
  ...["anyOf", "oneOf", "allOf", "default", "$defs"],
];
const ONE = [
  ...["items", "additionalItems", "contains", "additionalProperties", "propertyNames"],
  ...["not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties", "contentSchema"],
];
const LISTS = ["allOf", "anyOf", "any_of", "oneOf", "prefixItems", "items"];
const DEFINITIONS = ["$defs", "definitions"];
const MAPS = [
  ...["properties", "patternProperties", "dependentSchemas", "dependencies"],
  ...DEFINITIONS,
];
const HOLDERS = [...ONE, ...LISTS, ...MAPS];
const NOTES = [
  ...["title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"],
  ...["$comment", "discriminator"],
];
// With one of these, moving a subschema can change what validates, so the layout is left alone.
const LAYOUT_BOUND = [
  ...["$id", "$anchor", "$dynamicRef", "$recursiveRef", "$dynamicAnchor"],
  ...["unevaluatedProperties", "unevaluatedItems", "nullable"],
];
const IDLE_BESIDE_REF = ["$ref", "$schema", ...NOTES, ...DEFINITIONS];
const UNDERSTOOD = [...ORDER, ...HOLDERS, ...NOTES];
const NULLABLE = ["type", "enum", ...TYPED, ...NOTES];
const DRAFT_BOUND = [
  ...["additionalItems", "dependencies", "prefixItems", "minContains", "maxContains"],
  ...["dependentRequired", "dependentSchemas"],
];
const IDLE = {
  additionalProperties: [true, {}],
  items: [true, {}],
  properties: [{}],
  propertyNames: [{ type: "string" }],
  required: [[]],
};
const MOST_INLINED = 1000;
const MOST_INLINED_CHARS = 1_000_000;
const FEW_COPIES = 4;
const DEEPEST_INLINED = 60;

// Node's modules are reached through this, so that a bundler for the edge sees no import of them.
/** @type {Json} */
const host = globalThis;

/** New tool objects that accept the same calls. For one `version`, the bytes never change. */
/** @type {<Tool extends object>(tools: readonly Tool[], options?: Options) => Tool[]} */
export const canonicalise = (tools, { dropTitles = true, sortTools = true, version = 1 } = {}) => {
  if (version !== 1) {
    throw new RangeError(`canonical form version ${version} is unknown; this file has version 1`);
  }
  return canonicalTools(asSent(tools), dropTitles, sortTools);
};

/** The SHA-256 of the block, as `drift-bot render` gives it. */
/** @type {(tools: readonly object[]) => string} */
export const fingerprint = (tools) => hash(block(tools));

/** Throws, naming the tools that moved, unless the block is the one that `drift-bot pin` wrote. */
/** @type {(tools: readonly object[], target?: string, path?: string) => void} */
export const assertPinned = (tools, target, path = "drift-bot.lock") => {
  const bytes = host.process.getBuiltinModule("node:fs").readFileSync(path);
  const file = JSON.parse(new host.TextDecoder().decode(bytes));
  if (file.format !== 1) {
    throw new Error(`${path} is not in format 1; run \`drift-bot vendor\` again`);
  }
  const pins = { ...file.targets, ...file.agents };
  const targets = Object.keys(file.targets);
  const chosen = target ?? (targets.length === 1 ? targets[0] : undefined);
  if (chosen === undefined || !has(pins, chosen)) {
    const names = Object.keys(pins).join(", ") || "nothing";
    throw new Error(`${path} pins ${names}; name one as the target`);
  }
  const items = block(tools);
  if (hash(items) !== pins[chosen].fingerprint) {
    /** @type {ToolHash[]} */
    const pinned = asList(pins[chosen].tools).map((tool) => [tool.name, tool.sha256]);
    const moved = movedTools(pinned, hashes(items, "")).join("; ");
    throw new Error(`The tools differ from ${path}: ${moved}. To accept: drift-bot pin`);
  }
};

/** @type {(pinned: ToolHash[], current: ToolHash[]) => string[]} */
const movedTools = (pinned, current) => {
  const [oldNames, newNames] = [new Map(pinned), new Map(current)];
  const [oldHashes, newHashes] = [new Set(oldNames.values()), new Set(newNames.values())];
  const found = [
    ...current
      .filter(([, digest]) => !oldHashes.has(digest))
      .map(([name]) => `${name} ${oldNames.has(name) ? "changed" : "was added"}`),
    ...pinned
      .filter(([name, digest]) => !newNames.has(name) && !newHashes.has(digest))
      .map(([name]) => `${name} was removed`),
  ];
  if (found.length) return found;
  const moved = current.find((tool, index) => !equal(tool, pinned[index]));
  return [moved ? `${moved[0]} moved` : "their wrapping changed"];
};

/** @type {(value: Json) => string} */
const hash = (value) => {
  const wellFormed = text(value).replace(/\p{Surrogate}/gu, escaped);
  const sha256 = host.process.getBuiltinModule("node:crypto").createHash("sha256");
  return sha256.update(wellFormed).digest("hex");
};

/** @type {(tools: readonly object[]) => JsonObject[]} */
const block = (tools) =>
  asSent(tools)
    .filter((tool) => !equal(Object.keys(tool), ["cachePoint"]))
    .map((tool) =>
      has(tool, "inputSchema")
        ? { name: tool.name, description: tool.description || "", input_schema: tool.inputSchema }
        : pick(tool, (key) => key !== "cache_control"),
    );

/** @type {(items: JsonObject[], prefix: string) => ToolHash[]} */
const hashes = (items, prefix) =>
  items.flatMap((item) => {
    const group = groupKey(item);
    /** @type {ToolHash} */
    const own = [prefix + toolName(item), hash(item)];
    if (group === undefined) return [own];
    if (!has(item, "name")) return hashes(item[group], "");
    return [own, ...hashes(item[group], `${item.name}.`)];
  });

/** A copy without what JSON leaves out, such as functions and `undefined`. */
/** @type {(tools: readonly object[]) => JsonObject[]} */
const asSent = (tools) => {
  if (!Array.isArray(tools) || !tools.every(isObject)) {
    throw new TypeError("expected an array of tool objects, as they are sent to the model");
  }
  return JSON.parse(JSON.stringify(tools));
};

/** @type {(items: JsonObject[], dropTitles: boolean, sortTools: boolean) => Json[]} */
const canonicalTools = (items, dropTitles, sortTools) => {
  const tools = items.map((item) => canonicalTool(item, dropTitles, sortTools));
  if (!sortTools) return tools;
  // A deferred tool may not carry a cache marker, so those go last.
  const deferred = tools.filter((tool) => isSet(tool.defer_loading)).sort(byName);
  return [...sortedTools(tools.filter((tool) => !isSet(tool.defer_loading))), ...deferred];
};

/** A cache marker covers what comes before it, so it keeps its position while the tools move. */
/** @type {(tools: JsonObject[]) => Json[]} */
const sortedTools = (tools) => {
  const bare = tools.map((tool) => pick(tool, (key) => key !== "cache_control"));
  const inOrder = bare.filter((tool) => !has(tool, "cachePoint")).sort(byName);
  return bare.map((item, index) => {
    const tool = has(item, "cachePoint") ? item : inOrder.shift();
    const marker = tools[index]?.cache_control;
    return isSet(marker) ? ordered({ ...tool, cache_control: marker }, TOOL_KEYS) : tool;
  });
};

/** @type {(one: JsonObject, other: JsonObject) => number} */
const byName = (one, other) =>
  byCodePoint(toolName(one), toolName(other)) || byCodePoint(text(one), text(other));

/** @type {(item: JsonObject) => string} */
const toolName = (item) => {
  const inner = ENVELOPES.map((key) => item[key]).find(isObject) ?? item;
  return String([inner.name, item.type].find(isSet) ?? sortedKeys(item).join("+"));
};

/** @type {(item: JsonObject) => string | undefined} */
const groupKey = (item) =>
  GROUPS.find((key) => Array.isArray(item[key]) && item[key].every(isObject));

/** @type {(item: JsonObject, dropTitles: boolean, sortTools: boolean) => JsonObject} */
const canonicalTool = (item, dropTitles, sortTools) => {
  const group = groupKey(item);
  const tool = mapValues(item, (value, key) => {
    if (key === group) return canonicalTools(value, dropTitles, sortTools);
    if (ENVELOPES.includes(key) && isObject(value)) {
      return canonicalTool(value, dropTitles, sortTools);
    }
    if (key === "inputSchema" && isObject(value) && has(value, "json")) {
      return { ...data(value), json: canonicalSchema(value.json, dropTitles) };
    }
    return SCHEMA_KEYS.includes(key) ? canonicalSchema(value, dropTitles) : data(value);
  });
  return ordered(tool, TOOL_KEYS);
};

/** @type {(root: Json, dropTitles: boolean) => Json} */
const canonicalSchema = (root, dropTitles) => {
  const kept = isObject(root) && canRewrite(root) ? planReferences(root) : undefined;
  const plan = { root, dropTitles, rewrite: kept !== undefined, kept: kept ?? new Map() };
  const result = canonicalNode(root, "", plan);
  if (!kept) return result;
  if (kept.size) {
    const definitions = [...kept].map(([reference, name]) => [
      name,
      canonicalNode(resolve(root, reference), name, plan),
    ]);
    result.$defs = ordered(Object.fromEntries(definitions), []);
  }
  nodes(result, true).slice(1).forEach(spellOutUnion);
  if (!nodes(result, true).some(isDraftBound)) delete result.$schema;
  if (result.type === "object") setDefault(result, "properties", {});
  return ordered(result, ORDER);
};

/** @type {(root: JsonObject) => boolean} */
const canRewrite = (root) => {
  const draft = asText(root.$schema ?? "");
  if (/draft-0[0-4]/.test(draft)) return false;
  return nodes(root, true).every((node) => {
    if (isUpperCase(asText(node.type ?? "")) || hasAny(node, LAYOUT_BOUND)) return false;
    if (draft.includes("draft-0") && has(node, "$ref") && !hasOnly(node, IDLE_BESIDE_REF)) {
      return false;
    }
    // An unknown keyword may point at a definition, which must then stay.
    const unknown = Object.values(pick(node, (key) => !UNDERSTOOD.includes(key)));
    return !unknown.some((value) => text(value).includes('"$ref":'));
  });
};

/** The references that are part of a cycle, with their names; undefined if none may be inlined. */
/** @type {(root: JsonObject) => KeptNames | undefined} */
const planReferences = (root) => {
  /** @type {ReferenceUses} */
  const uses = new Map();
  const pending = ["#"];
  for (const reference of pending) {
    if (uses.has(reference)) continue;
    const target = resolve(root, reference);
    if (!isObject(target)) return undefined;
    const referring = nodes(target, false).filter((node) => has(node, "$ref"));
    const used = referring.map((node) => asText(node.$ref));
    if (pending.length + used.length > MOST_INLINED) return undefined;
    uses.set(reference, used);
    pending.push(...used);
  }
  const cyclic = [...uses.keys()].filter((each) => each !== "#" && isCyclic(each, uses));
  const kept = new Map(cyclic.map((reference) => [reference, definitionName(reference)]));
  const namesClash = new Set(kept.values()).size < kept.size;
  return !namesClash && inlinesLittle(root, uses, kept) ? kept : undefined;
};

/** @type {(reference: string) => string} */
const definitionName = (reference) =>
  reference.slice(reference.lastIndexOf("/") + 1).replace(/[^\w.-]/gu, "_");

/** @type {(start: string, uses: ReferenceUses) => boolean} */
const isCyclic = (start, uses) => {
  const seen = new Set(uses.get(start));
  for (const reference of seen) {
    if (reference !== "#") uses.get(reference)?.forEach((each) => seen.add(each));
  }
  return seen.has(start);
};

/** @type {(root: JsonObject, uses: ReferenceUses, kept: KeptNames) => boolean} */
const inlinesLittle = (root, uses, kept) => {
  const depths = new Map([...uses.keys()].map((each) => [each, depth(resolve(root, each))]));
  const pending = ["#", ...kept.keys()].map((reference) => ({ reference, above: 0 }));
  for (const { reference, above } of pending) {
    const inlined = (uses.get(reference) ?? []).filter((each) => each !== "#" && !kept.has(each));
    const below = above + (depths.get(reference) ?? 0);
    pending.push(...inlined.map((each) => ({ reference: each, above: below })));
    if (pending.length > MOST_INLINED || (inlined.length && below > DEEPEST_INLINED)) return false;
  }
  const copies = pending.filter(({ above }) => above > 0).map(({ reference }) => reference);
  if (copies.length <= FEW_COPIES) return true;
  const weights = new Map([...new Set(copies)].map((each) => [each, weight(resolve(root, each))]));
  return sum(copies.map((each) => weights.get(each) ?? 0)) <= MOST_INLINED_CHARS;
};

/** @type {(root: Json, reference: string) => Json} */
const resolve = (root, reference) => {
  const [start, ...steps] = reference.replace(/(%[0-9a-f]{2})+/gi, percentDecoded).split("/");
  let node = start === "#" ? root : undefined;
  for (const step of steps) {
    const key = step.replace(/~1/g, "/").replace(/~0/g, "~");
    node = nests(node) && has(node, key) ? node[key] : undefined;
  }
  return node;
};

/** @type {(run: string) => string} */
const percentDecoded = (run) => {
  const bytes = Uint8Array.from(run.split("%").slice(1), (hex) => parseInt(hex, 16));
  return new host.TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);
};

/** `name` is what a generator would make the title from; empty where that is unknown. */
/** @type {(node: Json, name: string, plan: Plan) => Json} */
const canonicalNode = (node, name, plan) => {
  if (!isObject(node)) return data(node);
  const dropped = plan.rewrite ? DEFINITIONS.filter((key) => nests(node[key])) : [];
  const used = pick(node, (key) => !dropped.includes(key));
  const result = mapValues(used, (value, keyword) => {
    if (LISTS.includes(keyword) && Array.isArray(value)) {
      return value.map((item) => canonicalNode(item, name, plan));
    }
    if (MAPS.includes(keyword) && isObject(value)) {
      const members = keyword === "properties" ? value : ordered(value, []);
      return mapValues(members, (item, key) => canonicalNode(item, key, plan));
    }
    return ONE.includes(keyword) ? canonicalNode(value, "", plan) : data(value);
  });
  if (plan.dropTitles && hasGeneratedTitle(result, name)) delete result.title;
  if (!plan.rewrite) return ordered(sortSets(result), ORDER);
  if (has(result, "$ref")) inlineReference(result, name, plan);
  return ordered(unified(result), ORDER);
};

/** @type {(node: JsonObject, name: string, plan: Plan) => void} */
const inlineReference = (node, name, plan) => {
  const reference = node.$ref;
  if (plan.kept.has(reference)) {
    node.$ref = `#/$defs/${plan.kept.get(reference)}`;
  } else if (reference !== "#") {
    delete node.$ref;
    const target = canonicalNode(resolve(plan.root, reference), name, plan);
    node.allOf = [target, ...listAt(node, "allOf")];
  }
};

/** @type {(node: JsonObject, definitions: boolean) => Json[]} */
const children = (node, definitions) =>
  Object.entries(node).flatMap(([keyword, value]) => {
    if (DEFINITIONS.includes(keyword) && !definitions) return [];
    if (LISTS.includes(keyword) && Array.isArray(value)) return value;
    if (MAPS.includes(keyword) && isObject(value)) return Object.values(value);
    return ONE.includes(keyword) ? [value] : [];
  });

/** @type {(root: JsonObject, definitions: boolean) => JsonObject[]} */
const nodes = (root, definitions) => {
  const found = [root];
  for (const node of found) {
    for (const child of children(node, definitions).filter(isObject)) found.push(child);
  }
  return found;
};

/** @type {(node: Json) => number} */
const depth = (node) => {
  if (!isObject(node)) return 0;
  return 1 + children(node, false).reduce((most, child) => Math.max(most, depth(child)), 0);
};

/** Roughly its length, counted so that sorting it and dropping its titles change nothing. */
/** @type {(root: JsonObject) => number} */
const weight = (root) =>
  sum(
    nodes(root, false).map((node) => {
      const values = Object.values(pick(node, (key) => !HOLDERS.includes(key) && key !== "title"));
      const texts = values.flatMap((value) => [...new Set(asList(value).map(text))]);
      return 10 + sum(texts.map((each) => [...each].length));
    }),
  );

/** @type {(node: JsonObject) => boolean} */
const isDraftBound = (node) => hasAny(node, DRAFT_BOUND) || Array.isArray(node.items);

/** Generators make a title from the property's name, or from a class's or function's. */
/** @type {(node: JsonObject, name: string) => boolean} */
const hasGeneratedTitle = (node, name) => {
  if (typeof node.title !== "string") return false;
  // On a single value, a title is the label that says what the value means.
  const isLabel = has(node, "const") || listAt(node, "enum").length === 1;
  if (/^[\w.-]+(\[[^\n]*\])?$/.test(node.title) && !isLabel) return true;
  return lettersAndDigits(node.title) === lettersAndDigits(name);
};

/** @type {(node: JsonObject) => JsonObject} */
const sortSets = (node) => {
  const enumKeys = Object.keys(node).filter((key) => key.toLowerCase().includes("enum"));
  for (const keyword of ["type", "required", "enum"]) {
    // A list such as `enumNames` runs parallel to `enum`.
    if (!Array.isArray(node[keyword]) || (keyword === "enum" && enumKeys.length > 1)) continue;
    const distinct = new Map(asList(node[keyword]).map((value) => [text(value), value]));
    node[keyword] = [...distinct.values()].sort(byValue);
  }
  return node;
};

/** Numbers first, in their own order; then the rest by their text; null last. */
/** @type {(one: Json, other: Json) => number} */
const byValue = (one, other) => {
  if (typeof one === "number" && typeof other === "number") return one - other;
  return rank(one) - rank(other) || byCodePoint(text(one), text(other));
};

/** @type {(value: Json) => number} */
const rank = (value) => {
  if (typeof value === "number") return 0;
  return [null, "null", { type: "null" }].some((each) => equal(each, value)) ? 2 : 1;
};

/** One spelling of a node whose subschemas already have theirs. */
/** @type {(node: JsonObject) => JsonObject} */
const unified = (node) => {
  respell(node);
  for (const keyword of ["anyOf", "oneOf"]) {
    if (Array.isArray(node[keyword])) node[keyword] = [...node[keyword]].sort(byValue);
  }
  for (const keyword of ["allOf", "anyOf", "oneOf"]) {
    const rest = pick(node, (key) => key !== keyword);
    const single = asOne(keyword, node[keyword]);
    if (single && canMerge(keyword, single, rest)) return unified({ ...single, ...rest });
  }
  return node;
};

/** @type {(keyword: string, inner: JsonObject, outer: JsonObject) => boolean} */
const canMerge = (keyword, inner, outer) => {
  // OpenAI refuses a keyword beside `$ref`, and a one-item `anyOf` is the way round that.
  if (keyword === "anyOf" && has(inner, "$ref")) return false;
  const sameType = equal(outer.type, inner.type ?? null);
  return Object.keys(outer).every((key) => isNote(key) || (key === "type" && sameType));
};

/** @type {(keyword: string) => boolean} */
const isNote = (keyword) =>
  NOTES.includes(keyword) || keyword === "$schema" || keyword.startsWith("x-");

/** Type lists are only for merging: Gemini refuses them, and a null in an enum too. */
/** @type {(node: JsonObject) => void} */
const spellOutUnion = (node) => {
  const types = asList(node.type);
  if (types.length < 2 || !types.every((name) => typeof name === "string")) return;
  const limits = pick(node, (key) => !isNote(key) && key !== "type");
  if (!hasOnly(limits, NULLABLE)) return;
  const listed = listAt(node, "enum");
  const listsNull = listed.length > 1 && listed[listed.length - 1] === null;
  let anyOf;
  if (!isSet(limits)) {
    anyOf = types.map((type) => ({ type })).sort(byValue);
  } else if (equal(types.slice(1), ["null"]) && (!has(node, "enum") || listsNull)) {
    const values = listsNull ? { enum: listed.slice(0, -1) } : {};
    anyOf = [{ type: types[0], ...limits, ...values }, { type: "null" }];
  } else {
    return;
  }
  const replacement = ordered({ ...pick(node, isNote), anyOf }, ORDER);
  for (const key of Object.keys(node)) delete node[key];
  Object.assign(node, replacement);
};

/** One schema that means the same as a list of them, where that is plain. */
/** @type {(keyword: string, branches: Json) => JsonObject | undefined} */
const asOne = (keyword, branches) => {
  if (!Array.isArray(branches) || !branches.every(isObject)) return undefined;
  if (branches.length === 1) return { ...branches[0] };
  if (keyword !== "anyOf" || !branches.length) return undefined;
  if (!branches.every((each) => has(each, "type"))) return undefined;
  const type = branches.flatMap((each) => asList(each.type));
  const only = branches.find((each) => Object.keys(each).length > 1);
  if (!only) return { type };
  if (!equal(branches, [only, { type: "null" }]) || !hasOnly(only, NULLABLE)) return undefined;
  const listed = has(only, "enum") ? { enum: [...asList(only.enum), null] } : {};
  return { ...only, type, ...listed };
};

/** @type {(node: JsonObject) => void} */
const respell = (node) => {
  if (has(node, "const") && (!has(node, "enum") || equal(node.enum, [node.const]))) {
    node.enum = [node.const];
    delete node.const;
  }
  sortSets(node);
  if (Array.isArray(node.type) && node.type.length === 1) node.type = node.type[0];
  for (const [keyword, idle] of Object.entries(IDLE)) {
    if (asList(idle).some((value) => equal(value, node[keyword]))) delete node[keyword];
  }
  // Its mapping names definitions, which move.
  if (isObject(node.discriminator)) delete node.discriminator.mapping;
  // OpenAI asks for these even when they are empty.
  if (asList(node.type).includes("array")) setDefault(node, "items", {});
  if (node.additionalProperties === false) {
    setDefault(node, "properties", {});
    setDefault(node, "required", []);
  }
  const required = new Set(asList(node.required));
  for (const name of isObject(node.properties) ? Object.keys(node.properties) : []) {
    const member = node.properties[name];
    if (member?.default === null && !required.has(name)) delete member.default;
  }
};

/** Compact JSON as drift-bot writes it, which gives 0.00001 as Python does: 1e-05. */
/** @type {(value: Json) => string} */
const text = (value) => {
  if (typeof value === "string") return `"${value.replace(/["\\]|[^ -\uffff]/g, escaped)}"`;
  if (Array.isArray(value)) return `[${value.map(text).join(",")}]`;
  if (isObject(value)) {
    const members = Object.keys(value).map((key) => `${text(key)}:${text(value[key])}`);
    return `{${members.join(",")}}`;
  }
  const isTiny = typeof value === "number" && value !== 0 && Math.abs(value) < 1e-4;
  return isTiny ? value.toExponential().replace(/e-(\d)$/, "e-0$1") : String(value);
};

/** @type {(character: string) => string} */
const escaped = (character) => JSON.stringify(character).slice(1, -1);

/** @type {(value: Json) => string} */
const asText = (value) => (typeof value === "string" ? value : text(value));

/** `<` compares UTF-16 units, which would put an emoji before U+FFFD. */
/** @type {(one: string, other: string) => number} */
const byCodePoint = (one, other) => {
  let index = 0;
  while (index < one.length && one[index] === other[index]) index += 1;
  return (one.codePointAt(index) ?? -1) - (other.codePointAt(index) ?? -1);
};

/** @type {(name: string) => boolean} */
const isUpperCase = (name) => /\p{Lu}/u.test(name) && !/\p{Ll}/u.test(name);

/** @type {(name: string) => string} */
const lettersAndDigits = (name) => name.replace(/[^\p{L}\p{N}]/gu, "").toLowerCase();

/** @type {(value: Json) => Json} */
const data = (value) => {
  if (Array.isArray(value)) return value.map(data);
  return isObject(value) ? mapValues(ordered(value, []), data) : value;
};

/** @type {(object: JsonObject, first: string[]) => JsonObject} */
const ordered = (object, first) => {
  const keys = new Set([...first.filter((key) => has(object, key)), ...sortedKeys(object)]);
  return Object.fromEntries([...keys].map((key) => [key, object[key]]));
};

/** @type {(object: JsonObject) => string[]} */
const sortedKeys = (object) => Object.keys(object).sort(byCodePoint);

/** @type {(object: JsonObject, change: (value: Json, key: string) => Json) => JsonObject} */
const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

/** @type {(object: JsonObject, wanted: (key: string) => boolean) => JsonObject} */
const pick = (object, wanted) =>
  Object.fromEntries(Object.entries(object).filter(([key]) => wanted(key)));

/** @type {(object: JsonObject, key: string, value: Json) => void} */
const setDefault = (object, key, value) => {
  if (!has(object, key)) object[key] = value;
};

/** @type {(object: JsonObject, key: string) => boolean} */
const has = (object, key) => Object.prototype.hasOwnProperty.call(object, key);

/** @type {(object: JsonObject, keys: string[]) => boolean} */
const hasAny = (object, keys) => keys.some((key) => has(object, key));

/** @type {(object: JsonObject, keys: string[]) => boolean} */
const hasOnly = (object, keys) => Object.keys(object).every((key) => keys.includes(key));

/** @type {(value: Json) => boolean} */
const nests = (value) => typeof value === "object" && value !== null;

/** @type {(value: Json) => boolean} */
const isObject = (value) => nests(value) && !Array.isArray(value);

/** Neither empty nor false. */
/** @type {(value: Json) => boolean} */
const isSet = (value) => (nests(value) ? Object.keys(value).length > 0 : Boolean(value));

/** @type {(one: Json, other: Json) => boolean} */
const equal = (one, other) => {
  if (!nests(one) || !nests(other)) return one === other;
  const keys = Object.keys(one);
  if (Array.isArray(one) !== Array.isArray(other)) return false;
  if (keys.length !== Object.keys(other).length) return false;
  return keys.every((key) => has(other, key) && equal(one[key], other[key]));
};

/** @type {(value: Json) => Json[]} */
const asList = (value) => (Array.isArray(value) ? value : [value]);

/** @type {(object: JsonObject, key: string) => Json[]} */
const listAt = (object, key) => (has(object, key) ? asList(object[key]) : []);

/** @type {(numbers: number[]) => number} */
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
