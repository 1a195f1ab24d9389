"""Times a loop that was not written to be timed.

`recording` is the way in. `hooks` turns PyTorch's calls into events, `loop` cuts those into steps
and notes their times on a `tape`, `inspector` looks closer at a few steps, and `ledger` adds them
up. All of it runs in the script's own interpreter, which needs nothing but torch.
"""
