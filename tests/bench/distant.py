"""Usage: distant.py MILLISECONDS COMMAND...

Runs the command in a network of its own, whose every packet takes half that round trip each way,
and prints the seconds that it took. To be run on the operator's side of test hosts.
"""

import asyncio
import fcntl
import os
import struct
import subprocess
import sys
import time

TUNSETIFF, TUN_WITHOUT_HEADER = 0x400454CA, 0x1001


def tunnel(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH", name.encode(), TUN_WITHOUT_HEADER))
    return device


async def main(delay: float, command: list[str]) -> int:
    loop = asyncio.get_running_loop()
    near, far = tunnel("near"), tunnel("far")

    def carry(source: int, target: int) -> None:
        loop.call_later(delay, os.write, target, os.read(source, 65536))

    with subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE) as holder:
        while os.readlink(f"/proc/{holder.pid}/ns/net") == os.readlink("/proc/self/ns/net"):
            time.sleep(0.01)
        inside = f"nsenter --target {holder.pid} --net"
        wiring = f"""
            sysctl -q net.ipv4.ip_forward=1
            ip address add 198.51.100.1 peer 198.51.100.2 dev near; ip link set near up
            ip link set far netns {holder.pid}
            {inside} sh -ec 'ip address add 198.51.100.2 dev far; ip link set far up; ip route add default dev far'"""
        subprocess.run(["sh", "-ec", wiring], check=True)
        loop.add_reader(near, carry, near, far)
        loop.add_reader(far, carry, far, near)
        began = time.monotonic()
        status = await (await asyncio.create_subprocess_exec(*inside.split(), *command)).wait()
        print(time.monotonic() - began)
        loop.remove_reader(far)
        loop.remove_reader(near)
        return status


if __name__ == "__main__":
    sys.exit(asyncio.run(main(float(sys.argv[1]) / 2000, sys.argv[2:])))
