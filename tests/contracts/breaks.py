"""What a program that was written against one surface would trip over in another."""

from dataclasses import dataclass, field

from tests.contracts.surfaces import routes

FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
DEMANDS = ("pattern", "format", "multipleOf", "uniqueItems")
INSIDE = ("items", "additionalProperties", "propertyNames")
WITHIN = {("integer", "number"), ("int", "float")}


def breaks(old, new):
    comparison = Comparison(old, new)
    if "openapi" in old:
        old, new = routes(old), routes(new)
    found = (
        f"{name}{fault}" for name in old for fault in comparison.entry(old[name], new.get(name))
    )
    return sorted(set(found))


@dataclass
class Comparison:
    old_document: dict
    new_document: dict
    under_way: set = field(default_factory=set)

    def entry(self, old, new):
        if new is None:
            yield ": is gone"
            return
        was, now = old.get("inputs", {}), new.get("inputs", {})
        for name, one in now.items():
            if one.get("required") and not was.get(name, {}).get("required"):
                yield f" {name}: is newly required"
        for name, one in was.items():
            if name not in now:
                yield f" {name}: is gone"
                continue
            for trait in one.keys() - {"schema", "required"}:
                if now[name].get(trait) != one[trait]:
                    yield f" {name}: '{trait}' has changed"
            yield from under(f" {name}", self.schema(one["schema"], now[name]["schema"], True))
        for name, schema in old.get("outputs", {}).items():
            later = new.get("outputs", {}).get(name)
            yield from under(f" {name}", self.schema(schema, later, False))

    def schema(self, old, new, is_input):
        """An input must take all that it took. An output may only be what it could be."""
        if new is None:
            return [": is gone"]
        if (pair := (id(old), id(new), is_input)) in self.under_way:  # it refers to itself
            return []
        self.under_way.add(pair)
        was, now = branches(old, self.old_document), branches(new, self.new_document)
        faults = []
        if is_input and "default" in old and old["default"] != new.get("default"):
            faults.append(": its default has changed")
        if is_input:
            for one in was:
                faults += nearest([self.branch(one, other, True) for other in now])
        else:
            for one in now:
                faults += nearest([self.branch(other, one, False) for other in was])
            if (values := listed(now)) and (gone := listed(was) - values):
                faults.append(f": never gives {', '.join(sorted(gone))}")
        self.under_way.remove(pair)
        return faults

    def branch(self, old, new, is_input):
        """None where they are not even of one type."""
        narrow, wide = (old, new) if is_input else (new, old)
        kinds = narrow.get("type"), wide.get("type")
        if wide.get("type") and kinds[0] != kinds[1] and kinds not in WITHIN:
            return None
        faults = list(narrowings(old, new)) if is_input else []
        before, after = old.get("required", ()), new.get("required", ())
        if is_input:
            faults += (f".{name}: is newly required" for name in after if name not in before)
        else:
            faults += (f".{name}: may be absent" for name in before if name not in after)
        for name, schema in old.get("properties", {}).items():
            later = new.get("properties", {}).get(name)
            faults += under(f".{name}", self.schema(schema, later, is_input))
        for key in INSIDE:
            one, other = old.get(key, True), new.get(key, True)
            if one is not False and other is not False and (one, other) != (True, True):
                opened = ({} if each is True else each for each in (one, other))
                faults += under("[]", self.schema(*opened, is_input))
        places, later = old.get("prefixItems", ()), new.get("prefixItems", ())
        if places and later and len(places) != len(later):
            faults.append(": has another length")
        for place, pair in enumerate(zip(places, later, strict=False)):
            faults += under(f"[{place}]", self.schema(*pair, is_input))
        return faults


def narrowings(old, new):
    for key in new.keys() & {*FLOORS, *CEILINGS}:
        sign = 1 if key in FLOORS else -1
        if key not in old or sign * new[key] > sign * old[key]:
            yield f": takes less, by its {key}"
    for key in new.keys() & DEMANDS:
        if new[key] != old.get(key):
            yield f": takes less, by its {key}"
    if listed([new]) and not (listed([old]) and listed([old]) <= listed([new])):
        yield ": takes fewer values"
    if new.get("additionalProperties") is False and old.get("additionalProperties") is not False:
        yield ": takes no other keys"


def branches(schema, document):
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return branches(document["components"]["schemas"][name], document)
    options = schema.get("anyOf") or schema.get("oneOf")
    return [leaf for one in options for leaf in branches(one, document)] if options else [schema]


def listed(schemas):
    values = (one.get("enum", [one["const"]] if "const" in one else []) for one in schemas)
    return {repr(value) for own in values for value in own}


def nearest(candidates):
    alike = [faults for faults in candidates if faults is not None]
    return min(alike, key=len, default=[": its type has changed"])


def under(place, faults):
    return [place + fault for fault in faults]
