"""Each file that users write, however it was saved, is read and edited as its clean form is."""

import re

import pytest

from plugins.module_utils._safe_mode import hold
from plugins.plugin_utils._hadoop.exclude_file import read_exclusions, with_host
from plugins.plugin_utils._hadoop.executor_cfg import parse_executor_cfg
from plugins.plugin_utils._hadoop.executor_cfg_edit import edit_executor_cfg
from plugins.plugin_utils._hadoop.site_editor import SiteEditor
from tests.input import samples
from tests.input.samples import SITE
from tests.lab.hadoop_files import site_xml

WAYS = {
    "CRLF": lambda text, comment: text.replace("\n", "\r\n"),
    "BOM": lambda text, comment: f"\ufeff{text}",
    "tabs": lambda text, comment: re.sub("(?m)^ +", "\t", text),
    "comments": lambda text, comment: text.replace("\n", f"\n{comment}\n"),
    "blank lines": lambda text, comment: text.replace("\n", "\n\n"),
    "trailing blanks": lambda text, comment: text.replace("\n", " \t\n"),
    "no final newline": lambda text, comment: text.rstrip(),
}


@pytest.fixture(params=[*WAYS, "all"])
def saved(request):
    def save(content, comment):
        text = content.decode()
        for name, way in reversed(WAYS.items()):
            text = way(text, comment) if request.param in (name, "all") else text
        return text.encode()

    return save


def test_hadoops_xml(saved):
    files = {SITE: saved(site_xml({"a": "1", "b": "${a}"}).encode(), "<!-- réglé -->")}
    editor = SiteEditor(samples.reader_of(files), "/conf", [SITE])

    editor.set("a", "2", SITE)
    editor.set("c", "3", SITE)

    assert samples.values_in(files) == {"a": "1", "b": "1"}
    assert samples.values_in({SITE: editor.read(f"/conf/{SITE}")}) == {"a": "2", "b": "2", "c": "3"}


def test_the_fair_schedulers_file(saved):
    content = saved(b'<allocations>\n  <queue name="root">\n  </queue>\n</allocations>\n', "<!-- réglé -->")

    held = hold.with_hold(hold.FAIR, content)

    assert re.search(rb">0</maxRunningApps>\s*</queue>", held)
    assert hold.without_hold(held) == content


def test_the_executors_file_is_repaired_to_mean_what_the_clean_form_does(saved):
    def settings(content):
        cfg = parse_executor_cfg("f", edit_executor_cfg(content, {("gpu", "module.enabled"): "true"}))
        return cfg.faults, [(entry.section, entry.key, entry.value) for entry in cfg.entries]

    assert settings(saved(samples.EXECUTOR_CFG, "  # réglé")) == settings(samples.EXECUTOR_CFG)


@pytest.mark.parametrize("path", samples.EXCLUDE_FILES)
def test_an_exclude_file(saved, path):
    content = saved(samples.EXCLUDE_FILES[path], "<!-- réglé -->" if path.endswith(".xml") else "# réglé")
    # To Hadoop a byte order mark is part of a plain file's first word, which then starts no comment.
    strays = {"\ufeff#", "retired"} if content.startswith(b"\xef\xbb\xbf#") else set()

    hosts = read_exclusions(path, with_host(path, content, "new", None)).hosts

    assert hosts == {"gpu-02", "gpu-03", "10.0.0.4", "gpu-05", "new"} | strays
