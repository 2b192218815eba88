import atexit
import os
import shutil
import tempfile

os.environ["ADLAB_VERIFY"] = "1"
# A run neither reads the user's disk cache nor fills it.
os.environ["ADLAB_CACHE_DIR"] = tempfile.mkdtemp(prefix="adlab-tests-")
atexit.register(shutil.rmtree, os.environ["ADLAB_CACHE_DIR"], ignore_errors=True)
