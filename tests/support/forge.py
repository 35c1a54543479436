"""A bare remote for a project, and a stand-in for `gh`."""

import subprocess

RELEASE = {"push": True, "tag": "v1.0.0"}
GH = """\
#!/bin/sh
cd {shared}
[ -e logged-out ] && exit 4
case $2 in
list)
    entry='{{"url": "%s", "state": "OPEN", "headRefOid": "", "isCrossRepository": %s}}'
    printf "[$entry" https://forge.invalid/pull/from-a-fork true
    [ -e opened ] && printf ", $entry" {url} false
    echo ] ;;
repos/*) echo '{{"state": "closed", "merged": true, "body": null}}' ;;
create)
    printf '%s\\n' "$@" >> opened
    for word; do case $word in --body-file=*) cp "${{word#*=}}" body ;; esac; done
    [ -e hang ] && exec sleep 600
    echo {url} ;;
esac
"""
URL = "https://forge.invalid/team/demo/pull/7"


def executable(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def add_remote(project):
    path = project.root / "remote.git"
    project.git("init", "-q", "--bare", path)
    project.git("remote", "add", "origin", path)
    project.git("push", "-q", "origin", "main")
    executable(project.root / "bin/gh", GH.format(shared=project.shared, url=URL))
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"
    return path


def refs(project, repository):
    listing = project.git("for-each-ref", "--format=%(refname:short)", cwd=repository)
    return listing.split()


def sign_pushes(project):
    """Have the developer sign each push, and return the file of their key."""
    key = project.root / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    settings = {"push.gpgSign": "true", "gpg.format": "ssh", "user.signingKey": key}
    for setting in {**settings, "user.name": "Developer", "user.email": "d@localhost"}.items():
        project.git("config", *setting)
    return key


def ask_for_signatures(project, remote):
    """Have the remote take signed pushes, and return the file in which it keeps them."""
    project.git("config", "receive.certNonceSeed", "seed", cwd=remote)
    keep = '#!/bin/sh\n[ -z "$GIT_PUSH_CERT" ] || git cat-file blob "$GIT_PUSH_CERT" >> signed\n'
    executable(remote / "hooks/post-receive", keep)
    return remote / "signed"
