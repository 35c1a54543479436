"""Machines as network namespaces, each wired to a hub with the database and the git remote."""

import os
import shutil
import subprocess

HUB = "10.77.0.1"
_ENV = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
_RULES = """
table inet partition {
    set cut { type ipv4_addr; }
    chain input { type filter hook input priority 0; ip saddr @cut drop; }
    chain output { type filter hook output priority 0; ip daddr @cut drop; }
}
"""


def is_possible():
    tools = (shutil.which(tool, path=_ENV["PATH"]) for tool in ("ip", "nft", "nsenter"))
    return os.geteuid() == 0 and all(tools)


def _run(command, stdin=None):
    subprocess.run(command.split(), env=_ENV, input=stdin, text=True, check=True)


class Network:
    """Nothing here touches the machine's own interfaces or rules."""

    def __init__(self):
        self._prefix, self._addresses = f"swarmlead-{os.urandom(4).hex()}", {}
        self._hub = self._make("hub", HUB)
        _run(f"ip -n {self._hub} link add switch up type bridge")
        _run(f"ip -n {self._hub} address add {HUB}/24 dev switch")
        _run(f"{' '.join(self.enter('hub'))} nft -f -", _RULES)

    def add(self, name):
        number = len(self._addresses) + 1
        own = self._make(name, f"10.77.0.{number}")
        _run(f"ip -n {self._hub} link add port{number} type veth peer name wire netns {own}")
        _run(f"ip -n {self._hub} link set port{number} master switch up")
        _run(f"ip -n {own} address add {self._addresses[name]}/24 dev wire")
        _run(f"ip -n {own} link set wire up")

    def namespace(self, name):
        return f"/run/netns/{self._prefix}-{name}"

    def enter(self, name):
        return ["nsenter", f"--net={self.namespace(name)}"]

    def cut(self, name):
        """Its packets vanish, both ways, with no reset to tell it."""
        self._element("add", name)

    def heal(self, name):
        self._element("delete", name)

    def close(self):
        for name in self._addresses:
            _run(f"ip netns delete {self._prefix}-{name}")

    def _element(self, verb, name):
        line = f"{verb} element inet partition cut {{ {self._addresses[name]} }}\n"
        _run(f"{' '.join(self.enter('hub'))} nft -f -", line)

    def _make(self, name, address):
        _run(f"ip netns add {self._prefix}-{name}")
        self._addresses[name] = address
        _run(f"ip -n {self._prefix}-{name} link set lo up")
        return f"{self._prefix}-{name}"
