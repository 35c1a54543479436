import subprocess
import sys
import tempfile
import unittest
from pathlib import Path


class Command(unittest.TestCase):
    def test_prints_the_top_words_of_a_file(self):
        with tempfile.TemporaryDirectory() as folder:
            text = Path(folder, "text")
            text.write_text("Tea, more tea, and cake.")
            command = [sys.executable, "-m", "wordstats", str(text), "--top", "2"]
            self.assertEqual(subprocess.check_output(command, text=True), "tea 2\nand 1\n")
