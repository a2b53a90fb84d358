"""Damages an input at random, for the property tests."""

import re

_TROUBLE = [
    *(bytes([byte]) for byte in b"<>&\0\xff\n\r\t\v }:,|#=\"'[]/"),
    *(text.encode() for text in ("\r\n", "${", "-1", "9" * 30, "²", "٣", "\ufeff", "\u2028", "\x85", "N/A", "1e999")),
]
_WORD = re.compile(rb"[\w.]+")
_ODD_VALUES = [None, True, 0, -1, 10**15, 10**30, 0.5, float("nan"), "", "x", "\ud800", [], [1], {}, {"x": None}]


def mutated(chance, data):
    for _ in range(chance.choice([1, 1, 2, 4])):
        data = chance.choice([_spliced, _spliced, _with_other_word, _with_moved_lines])(chance, data)
    return data


def _spliced(chance, data):
    start = chance.randint(0, len(data))
    end = start + chance.choice([0, 0, 0, 1, 1, 8, 200, len(data)])
    return data[:start] + chance.choice([b"", data[start:end] * 2, *_TROUBLE]) + data[end:]


def _with_other_word(chance, data):
    """This mostly keeps the syntax, and so reaches the code behind the parser."""
    word, other = (_WORD.search(data, chance.randint(0, len(data))) for _ in range(2))
    if not (word and other):
        return data
    return data[: word.start()] + chance.choice([other[0], chance.choice(_TROUBLE)]) + data[word.end() :]


def _with_moved_lines(chance, data):
    lines = data.splitlines(keepends=True)
    source, target = chance.randint(0, len(lines)), chance.randint(0, len(lines))
    lines[target : target + chance.randint(0, 1)] = lines[source : source + chance.choice([0, 1, 4])]
    return b"".join(lines)


def reshaped(chance, document):
    """A JSON document with one part left out, or replaced by something of another kind."""
    if not (document and isinstance(document, (dict, list))) or chance.random() < 0.1:
        return chance.choice(_ODD_VALUES)
    copy = document.copy()
    key = chance.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if chance.random() < 0.1:
        del copy[key]
    else:
        copy[key] = reshaped(chance, copy[key])
    return copy
