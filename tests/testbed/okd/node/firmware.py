"""SeaBIOS and OVMF as Proxmox sets them up, simulated: booting from the network or a CD."""

from ..installer.liveiso import LiveIso
from . import dhcp, ipxe, tftp
from .ipxe import Failed
from .record import Halt


def boot_from_network(guest, is_kernel):
    """SeaBIOS has iPXE in the card's ROM. OVMF has a plain PXE client, and must fetch it."""
    try:
        if guest.hardware.firmware == "ovmf":
            _load_ipxe(guest)
        return ipxe.Ipxe(guest, is_kernel).autoboot()
    except OSError as error:
        raise Failed(str(error)) from error


def _load_ipxe(guest):
    if not guest.hardware.has_rng:
        raise Failed("OVMF offers no network boot without a source of entropy")
    lease = dhcp.for_firmware(guest, is_ipxe=False)
    guest.configure(lease.addressing())
    if not lease.boot_file:
        raise Failed("PXE-E16: No valid offer received")
    program = tftp.read(guest, lease.boot_server, lease.boot_file)
    if not program.startswith(b"MZ"):
        raise Failed(f"{lease.boot_file} is no EFI program")
    if guest.hardware.secure_boot:
        raise Failed(f"{lease.boot_file}: Access Denied by Secure Boot")


def boot_from_cd(guest, path, is_kernel):
    if guest.hardware.secure_boot:
        raise Failed("bad shim signature")
    is_uefi = guest.hardware.firmware == "ovmf"
    menu, keyword = (
        ("EFI/redhat/grub.cfg", "linux") if is_uefi else ("isolinux/isolinux.cfg", "append")
    )
    try:
        iso = LiveIso(path.read_bytes())
        lines = [line.split() for line in iso.read(menu).decode().splitlines()]
        initrds = [iso.read("images/pxeboot/initrd.img"), iso.read("images/ignition.img")]
        if not is_kernel(iso.read("images/pxeboot/vmlinuz")):
            raise ValueError("that is no release's kernel")
    except (OSError, ValueError) as error:
        raise Failed(f"{path.name}: {error}") from error
    arguments = next((words[2:] for words in lines if words[:1] == [keyword]), None)
    if arguments is None or any("#" in word or "\0" in word for word in arguments):
        raise Halt(f"{menu} on {path.name} is damaged")
    live = ipxe.load(arguments, initrds)
    if any(word.startswith("coreos.liveiso=") for word in arguments):
        live.files["rootfs.img"] = iso.read("images/pxeboot/rootfs.img")
    return live
