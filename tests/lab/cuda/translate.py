"""Translate PTX to C, one instruction at a time, for libcuda.c to include."""

import json
import re

TYPES = {"pred": "bool", "u32": "uint32_t", "u64": "uint64_t", "f32": "float", "f64": "double"}
SPECIAL_REGISTERS = {"%tid.x": "thread", "%ntid.x": "block_size", "%ctaid.x": "block", "%nctaid.x": "blocks"}
# A register's C type does the truncating and the converting. The `slip` terms are 0 on a sound card.
INSTRUCTIONS = {
    "add.u64": "{0} = {1} + {2}",
    "and.b32": "{0} = {1} & {2}",
    "bra": "goto {0}",
    "cvt.f64.f32": "{0} = {1}",
    "cvt.rn.f32.u32": "{0} = {1}",
    "cvt.u32.u64": "{0} = {1}",
    "cvt.u64.u32": "{0} = {1}",
    "fma.rn.f32": "{0} = fmaf({1}, {2}, {3}) + slip.f32",
    "fma.rn.f64": "{0} = fma({1}, {2}, {3}) + slip.f64",
    "ld.global.u64": "{0} = load({1})",
    "ld.param.u64": "{0} = {1}",
    "mad.lo.u32": "{0} = {1} * {2} + {3}",
    "mad.lo.u64": "{0} = {1} * {2} + {3} + slip.u64",
    "mad.wide.u32": "{0} = (uint64_t){1} * {2} + {3}",
    "mov.f64": "{0} = {1}",
    "mov.u32": "{0} = {1}",
    "mov.u64": "{0} = {1}",
    "mul.lo.u32": "{0} = {1} * {2}",
    "mul.lo.u64": "{0} = {1} * {2}",
    "mul.wide.u32": "{0} = (uint64_t){1} * {2}",
    "red.global.add.u64": "store({0}, load({0}) + {1})",
    "ret": "return",
    "setp.ge.u64": "{0} = {1} >= {2}",
    "setp.ne.u64": "{0} = {1} != {2} && !card.blind",
    "st.global.f64": "store({0}, bits_of({1}))",
    "st.global.u64": "store({0}, {1})",
    "xor.b64": "{0} = {1} ^ {2}",
}
HEADER = re.compile(r"\s*\.version \S+\s+\.target \w+\s+\.address_size 64\s*")
KERNEL = re.compile(r"\.visible \.entry (\w+)\((.*?)\)\s*\{(.*?)\}", re.DOTALL)
STATEMENT = re.compile(r"(?:(\w+):\s*)?(?:@(!?%\w+)\s+)?(\S+)\s*(.*)", re.DOTALL)


def translate(ptx):
    code = re.sub("//.*", "", ptx)
    if not HEADER.fullmatch(KERNEL.sub("", code)):
        raise ValueError("the stand-in for CUDA knows only a header and kernels")
    kernels = KERNEL.findall(code)
    table = ", ".join(f'{{"{name}", kernel_{name}}}' for name, _, _ in kernels)
    functions = "".join(_function(*kernel) for kernel in kernels)
    return f"{functions}static struct kernel kernels[] = {{{table}}};\nstatic const char ptx[] = {json.dumps(ptx)};\n"


def _function(name, parameters, body):
    lines = [
        f"uint64_t {parameter.strip().removeprefix('.param .u64 ')} = *(uint64_t *)parameters[{position}];"
        for position, parameter in enumerate(parameters.split(","))
    ]
    lines += [_statement(statement.strip()) for statement in body.split(";") if statement.strip()]
    return "\n".join([f"static void kernel_{name}(void **parameters, struct place place) {{", *lines, "}\n"])


def _statement(statement):
    label, guard, instruction, operands = STATEMENT.fullmatch(statement).groups()
    if instruction == ".reg":
        kind, registers = operands.split(None, 1)
        return f"{TYPES[kind[1:]]} {_operand(registers)};"
    if instruction not in INSTRUCTIONS:
        raise ValueError(f"the stand-in for CUDA does not know the instruction {instruction}")
    code = INSTRUCTIONS[instruction].format(*(_operand(operand.strip()) for operand in operands.split(",")))
    return (f"{label}: " if label else "") + (f"if ({_operand(guard)}) " if guard else "") + f"{code};"


def _operand(text):
    if text in SPECIAL_REGISTERS:
        return f"place.{SPECIAL_REGISTERS[text]}"
    return text.strip("[]").replace("%", "register_")
