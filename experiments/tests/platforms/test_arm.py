"""The instructions of the NEON kernels, which an emulator cannot time."""

import re
import subprocess

import pytest
from builds import ARM

INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t(\S+)\t?(.*)$", re.MULTILINE)
BRANCH = re.compile(r"b|bl|blr|br|ret|b\..*|[ct]bn?z")


@pytest.fixture(scope="module")
def loops():
    """The mnemonic and operands of each instruction, in each loop that has no other branch."""
    command = ["aarch64-linux-gnu-objdump", "--disassemble", "--no-show-raw-insn", ARM]
    listing, found, block = subprocess.check_output(command, text=True), [], []
    for address, mnemonic, operands in INSTRUCTION.findall(listing):
        block.append((address, mnemonic, operands))
        if BRANCH.fullmatch(mnemonic):
            target = re.search(r"([0-9a-f]+) <", operands)
            addresses = [each[0] for each in block]
            if target and target[1] in addresses:
                found.append([each[1:] for each in block[addresses.index(target[1]) :]])
            block = []
    return found


@pytest.mark.parametrize("lanes", ["4s", "2d"])
def test_the_largest_tiles_keep_24_sums_in_registers(loops, lanes):
    tiles = 0
    for loop in loops:
        sums = [operands.split(",")[0] for mnemonic, operands in loop if mnemonic == "fmla"]
        is_tile = all(mnemonic not in ("fadd", "fmul", "fdiv", "fsub") for mnemonic, _ in loop)
        if len(sums) == 24 and sums[0].endswith(lanes) and is_tile:
            assert len(set(sums)) == 24, loop
            assert not any(it.startswith("st") or "[sp" in operands for it, operands in loop), loop
            # The sparse product, which looks for its next term by `rbit`, has a load for each sum.
            if all(mnemonic != "rbit" for mnemonic, _ in loop):
                tiles += 1
                assert len(loop) <= 2 * 24, loop
    # Six rows by four vectors and eight by three, each for a matrix and for a convolution.
    assert tiles >= 4
