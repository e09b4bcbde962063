"""Seeded random schemas, rewrites that keep their meaning, edits that may not, and values."""

import copy

NAMES = ["a", "b", "title", "type"]
SCALARS = [None, True, False, 0, 1, 2, 3, -1, 1.5, 6, 10, "", "a", "b", "ab", "abc", "1", "a1", "A"]
PATTERNS = ["^a", "^[a-c]+$", "^[a-z]*$", "b$", "^(a|ab)$", "[0-9]", "^(?!ab)", "^a?b?c?$"]
LIMITS = {
    "string": {"minLength": [0, 1, 2], "maxLength": [1, 2, 3], "pattern": PATTERNS},
    "number": {
        "minimum": [0, 1, 1.5],
        "maximum": [2, 3, 10],
        "exclusiveMinimum": [0, 1],
        "exclusiveMaximum": [3, 10],
        "multipleOf": [0.5, 2, 3],
    },
    "array": {"minItems": [0, 1, 2], "maxItems": [1, 2, 3], "uniqueItems": [True, False]},
    "object": {"minProperties": [1, 2], "maxProperties": [1, 2]},
}
LIMITS["integer"] = LIMITS["number"]
_SINGLE = ["items", "additionalProperties", "not", "if", "then", "else", "contains"]


def root(rng, exotic=False):
    """With `exotic`, it also uses the keywords that schema generators rarely write."""
    node = _object(rng, 1, exotic)
    node["properties"]["next"] = {"$ref": "#/$defs/Node"}
    result = _object(rng, 2, exotic)
    if rng.random() < 0.25:
        result["properties"]["b"] = {"$ref": "#/$defs/Node"}
        result["$defs"] = {"Node": node}
    return result


def schema(rng, depth, exotic):
    kinds = ["string", "integer", "number", "boolean", "null", "enum", "const", "any"]
    kinds += ["object", "object", "array", "array", "anyOf", "tagged"] * (depth > 0)
    kinds += ["oneOf", "allOf", "not", "if"] * (depth > 0 and exotic)

    def sub():
        return schema(rng, depth - 1, exotic)

    match kind := rng.choice(kinds):
        case "enum" | "const" | "any":
            listed = {"enum": rng.sample(SCALARS, 3), "const": rng.choice(SCALARS)}
            return {kind: listed[kind]} if kind in listed else {}
        case "anyOf" | "oneOf" | "allOf":
            return {kind: [sub(), sub()]}
        case "not":
            return {"not": sub()}
        case "if":
            return {"if": sub(), "then": sub(), "else": sub()}
        case "tagged":
            return {"oneOf": [_branch(tag, sub()) for tag in ("a", "b")]}
        case "object":
            return _object(rng, depth, exotic)
        case "array":
            extras = ["items", "prefixItems"] + ["contains", "unevaluatedItems"] * exotic
            chosen = [keyword for keyword in extras if rng.random() < 0.45]
            return _limited(rng, kind) | {k: [sub()] if k[0] == "p" else sub() for k in chosen}
    return _limited(rng, kind)


def _limited(rng, kind):
    limits = LIMITS.get(kind, {}).items()
    rate = 0.07 if kind == "object" else 0.22
    return {"type": kind} | {k: rng.choice(v) for k, v in limits if rng.random() < rate}


def _branch(tag, member):
    properties = {"type": {"const": tag}, "a": member}
    return {"type": "object", "properties": properties, "required": ["type"]}


def _object(rng, depth, exotic):
    names = rng.sample(NAMES, rng.randint(1, 3))
    result = _limited(rng, "object")
    result["properties"] = {name: schema(rng, depth - 1, exotic) for name in names}
    result["required"] = [name for name in names if rng.random() < 0.35]
    extras = {"additionalProperties": rng.choice([False, False, schema(rng, 0, False)])}
    if exotic:
        extras |= {
            "patternProperties": {rng.choice(["^a", "^x"]): schema(rng, 0, False)},
            "propertyNames": rng.choice([{"maxLength": 4}, {"enum": ["a", "b", "type"]}]),
            "dependentRequired": {"a": [rng.choice(NAMES)]},
            "dependentSchemas": {"b": {"required": ["a"]}},
            "unevaluatedProperties": False,
        }
    return result | {k: v for k, v in extras.items() if rng.random() < (0.15 if exotic else 0.3)}


def nodes(node):
    if isinstance(node, dict):
        yield node
        below = [node[keyword] for keyword in _SINGLE if keyword in node]
        below += [s for k in ("anyOf", "oneOf", "allOf", "prefixItems") for s in node.get(k, ())]
        below += [s for k in ("properties", "$defs") for s in node.get(k, {}).values()]
        for child in below:
            yield from nodes(child)


def rewritten(rng, original):
    result = copy.deepcopy(original)
    for number in range(rng.randint(1, 5)):
        node = rng.choice(list(nodes(result)))
        rewrites = [_shuffle, _retitle, _respell] + [_wrap, _hoist] * (node is not result)
        rng.choice(rewrites)(rng, node, result, f"D{number}")
    return result


def _become(node, other):
    node.clear()
    node.update(other)


def _shuffle(rng, node, *_):
    for keyword in node.keys() & {"required", "enum", "anyOf", "oneOf"}:
        node[keyword] = node[keyword][::-1]
    _become(node, dict(rng.sample(list(node.items()), len(node))))


def _retitle(rng, node, _, name):
    node[rng.choice(["title", "description"])] = name


def _respell(_, node, *__):
    if "const" in node:
        node["enum"] = [node.pop("const")]
    elif "enum" in node:
        node["anyOf"] = [{"const": value} for value in node.pop("enum")]
    elif all(branch.keys() == {"type"} for branch in node.get("anyOf", [{}])):
        node["type"] = list({str(b["type"]): b["type"] for b in node["anyOf"]}.values())
        if any(isinstance(name, list) for name in node["type"]):
            del node["type"]
    elif node.get("type") == "object" and "unevaluatedProperties" not in node:
        node.setdefault("additionalProperties", True)
    elif node.get("type") == "integer" and "exclusiveMaximum" in node and "maximum" not in node:
        node["maximum"] = node.pop("exclusiveMaximum") - 1


def _wrap(rng, node, *_):
    _become(node, {rng.choice(["allOf", "anyOf"]): [dict(node)]})


def _hoist(_, node, whole, name):
    whole.setdefault("$defs", {})[name] = dict(node)
    _become(node, {"$ref": f"#/$defs/{name}"})


def edited(rng, original, exotic=False):
    result = copy.deepcopy(original)
    node = rng.choice(list(nodes(result)))
    limits = LIMITS.get(str(node.get("type")))
    removable = [k for k in node if k != "$defs" and (node is not result or k != "type")]
    roll = rng.random()
    if roll < 0.35 and limits:
        keyword = rng.choice(list(limits))
        node[keyword] = rng.choice(limits[keyword])
    elif roll < 0.5 and "properties" in node:
        node["required"] = rng.sample(list(node["properties"]), 1)
    elif roll < 0.8 or node is result:
        node.pop(rng.choice(removable or ["none"]), None)
    else:
        _become(node, schema(rng, 1, exotic))
    return result


def value(rng, node, whole, depth=4):
    """One that often fits the schema, and often nearly does."""
    if not isinstance(node, dict) or depth == 0 or rng.random() < 0.08:
        return rng.choice([*SCALARS, [], {}, [1], {"a": 1}])
    if "$ref" in node:
        return value(rng, whole["$defs"][node["$ref"].rpartition("/")[2]], whole, depth)
    if branches := [s for k in ("anyOf", "oneOf", "allOf") for s in node.get(k, ())]:
        return value(rng, rng.choice(branches), whole, depth)
    if node.get("type") == "object":
        members = {"x": node.get("additionalProperties")} | node.get("properties", {})
        names = [n for n in members if n in node.get("required", ()) or rng.random() < 0.35]
        return {name: value(rng, members[name], whole, depth - 1) for name in names}
    if node.get("type") == "array":
        items = [*node.get("prefixItems", ()), *[node.get("items")] * 4][: rng.randint(0, 4)]
        return [value(rng, item, whole, depth - 1) for item in items]
    kinds = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}
    fitting = [v for v in SCALARS if type(v) in kinds.get(str(node.get("type")), ())]
    return node["const"] if "const" in node else rng.choice(node.get("enum") or fitting or SCALARS)


def calls(rng, *schemas, count=30):
    found = [value(rng, each, each) for each in schemas for _ in range(count)]
    return [call for call in found if isinstance(call, dict)]


def pattern(rng, depth=3):
    """A regular expression that Python and ECMA-262 read alike."""
    if depth == 0:
        return rng.choice(["a", "b", "[ab]", "[^a]", "^", "$", ""])
    forms = ["%s%s", "%s%s", "(%s|%s)", "(%s)*%s", "(%s){1,2}%s", "(?=%s)%s", "(?!%s)%s"]
    return rng.choice(forms) % (pattern(rng, depth - 1), pattern(rng, rng.randrange(depth)))
