"""What the operating system shows of Ascend hardware, without CANN."""

import os

DRIVER_NODE = "/dev/davinci_manager"
PCI_DEVICES = "/sys/bus/pci/devices"

_HUAWEI = "0x19e5"
# The 310, 310P, 910, A2 and A3.
_CHIPS_WITHOUT_SIMT = {"0xd100", "0xd500", "0xd801", "0xd802", "0xd803"}


def has_npu() -> bool:
    return os.access(DRIVER_NODE, os.F_OK)


def _pci_attribute(slot: str, name: str) -> str:
    with open(os.path.join(PCI_DEVICES, slot, name)) as file:
        return file.read().strip()


def has_older_chip() -> bool:
    """Whether the NPUs are known to be from before the 950."""
    try:
        return any(
            _pci_attribute(slot, "vendor") == _HUAWEI
            and _pci_attribute(slot, "device") in _CHIPS_WITHOUT_SIMT
            for slot in os.listdir(PCI_DEVICES)
        )
    except OSError:
        return False
