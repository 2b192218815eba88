import atexit
import os
import shutil
import tempfile

pytest_plugins = ["quick"]

os.environ["ADLAB_VERIFY"] = "1"
os.environ.setdefault("ADLAB_MEMORY_LIMIT", "4e9")  # A runaway test must not take the machine with it.
# A run neither reads the user's disk cache nor fills it.
os.environ["ADLAB_CACHE_DIR"] = tempfile.mkdtemp(prefix="adlab-tests-")
atexit.register(shutil.rmtree, os.environ["ADLAB_CACHE_DIR"], ignore_errors=True)
