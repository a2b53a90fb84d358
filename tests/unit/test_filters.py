import pytest
from ansible.errors import AnsibleFilterError

from plugins.filter.gpus import device_list, smi_facts
from tests.lab.gpus import ECC_FAULT, make_gpus, query_xml


@pytest.fixture
def xml():
    gpus = make_gpus("a", 4, minors=[1, 2, 3, 0])
    gpus[2].values = ECC_FAULT
    return query_xml(gpus)


def test_a_saved_xml_gives_verdicts_and_the_list_leaves_out_the_failed_gpu(xml):
    facts = smi_facts(xml)
    assert [gpu["verdict"] for gpu in facts["gpus"]] == ["ok", "ok", "failed", "ok"]
    assert (device_list(facts), device_list(reversed(facts["gpus"][1:]))) == ("0:1,1:2,3:0", "1:2,3:0")
    assert smi_facts("\ufeff$ nvidia-smi -q -x\r\n" + xml.replace("\n", "\r\n")) == facts


def test_a_healthy_xml_is_ok_unless_gpus_are_missing():
    xml = query_xml(make_gpus("a", 2))
    assert (smi_facts(xml)["verdict"], smi_facts(xml, expected_gpus="3")["verdict"]) == ("ok", "failed")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda xml: smi_facts(xml[:900]), "not the XML"),
        (lambda xml: smi_facts("gpu-07.xml"), "not the XML"),
        (lambda xml: smi_facts(None), "takes the text"),
        (lambda xml: smi_facts(xml, expected_gpu=1), "no option expected_gpu;"),
        (lambda xml: device_list(smi_facts(xml)["gpus"][2:3]), "no GPU is left"),
        (lambda xml: device_list([{"index": 0, "minor": None}]), "known `index` and `minor`"),
        (lambda xml: device_list("0,1"), "known `index` and `minor`"),
    ],
)
def test_bad_input_is_named(xml, call, cause):
    with pytest.raises(AnsibleFilterError, match=cause):
        call(xml)
