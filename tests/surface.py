"""A short way to write down names, signatures and JSON fields."""

import inspect
import re


def listed(text):
    """The words of a text, with braces expanded as by a shell. Brackets hold a word together."""

    def expand(word):
        if not (found := re.search(r"{(.*?)}", word)):
            return [word]
        options = (word.replace(found[0], part, 1) for part in found[1].split(","))
        return [whole for option in options for whole in expand(option)]

    words = re.findall(r"[^\s(]*\((?:\(\)|.)*?\)|\S+", " ".join(text.split()))
    return {whole for word in words for whole in expand(word)}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    text = str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))
    return re.sub(r"<function .*? at \w+>", "...", text)


def fields(value, chosen=(), path=""):
    """The paths of a JSON value. `[]` is an item of a list; `*` is a key of the maps named in
    `chosen`, whose keys come from the user."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return set().union(*(fields(item, chosen, f"{path}[]") for item in value))
    if isinstance(value, dict) and value:
        free = path.rpartition(".")[2] in chosen
        inside = (fields(v, chosen, f"{path}.{'*' if free else k}") for k, v in value.items())
        return set().union(*inside)
    return {path[1:]}
