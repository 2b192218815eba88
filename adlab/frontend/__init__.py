"""Python source to typed IR, by partial evaluation: evaluate what is known, emit what is not.

`values/abstract.py` says what the evaluator computes with, and `interpreter.py` ties the parts together.
"""
