import signal

# Children inherit that `nohup` or `&` ignores these, but not a handler that does nothing.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)
