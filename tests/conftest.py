import os

os.environ["ADLAB_VERIFY"] = "1"
