"""The stand-in's `herdr` command: `agent get|list|prompt` and `pane get|list|read`."""

import json
import os
import socket
import sys


def request(arguments):
    match arguments:
        case ["agent" | "pane" as noun, "list"]:
            return f"{noun}.list", {}
        case ["agent", "get", target]:
            return "agent.get", {"target": target}
        case ["agent", "prompt", target, text]:
            return "agent.prompt", {"target": target, "text": text}
        case ["pane", "get", pane]:
            return "pane.get", {"pane_id": pane}
        case ["pane", "read", pane, *rest]:
            flags = dict(zip(rest[::2], rest[1::2], strict=True))
            params = {"pane_id": pane, "source": flags.get("--source", "recent").replace("-", "_")}
            lines = {"lines": int(flags["--lines"])} if "--lines" in flags else {}
            return "pane.read", params | lines
    print(__doc__, file=sys.stderr)
    sys.exit(2)


def main():
    method, params = request(sys.argv[1:])
    message = {"id": f"cli:{method.replace('.', ':')}", "method": method, "params": params}
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(os.environ["HERDR_SOCKET_PATH"])
            connection.sendall(json.dumps(message).encode() + b"\n")
            answer = json.loads(connection.makefile("rb").readline())
    except (OSError, ValueError) as error:
        sys.exit(f"herdr: {error}")
    if "error" in answer:
        sys.exit(json.dumps(answer))
    if method == "pane.read":
        sys.stdout.write(answer["result"]["read"]["text"])
    else:
        print(json.dumps(answer))


if __name__ == "__main__":
    main()
