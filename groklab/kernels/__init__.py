"""groklab's own arithmetic, which gives the same bits on every CPU. docs/arithmetic.md states it.

The C is in c/. The transformer, the MLP and the optimizers run as fused kernels, and everything
else as ordinary PyTorch code whose operations `general.py` reroutes.
"""
