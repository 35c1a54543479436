"""The `completion` command. Every new shell may run it, so it loads little."""

from enum import StrEnum

from typer.completion import get_completion_script  # type: ignore[attr-defined]

Shell = StrEnum("Shell", ["bash", "zsh", "fish"])


def completion(shell: Shell) -> None:
    """Print the script that completes commands in your shell.

    \b
    bash, in ~/.bashrc:  eval "$(swarmlead completion bash)"
    zsh, after compinit: eval "$(swarmlead completion zsh)"
    fish, once:          swarmlead completion fish > ~/.config/fish/completions/swarmlead.fish
    """
    variable = "_SWARMLEAD_COMPLETE"
    print(get_completion_script(prog_name="swarmlead", complete_var=variable, shell=shell))
