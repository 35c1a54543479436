import unittest

from wordstats.counts import most_common


class Counts(unittest.TestCase):
    def test_most_frequent_first_then_by_alphabet(self):
        self.assertEqual(most_common(["c", "b", "a", "b"], 2), [("b", 2), ("a", 1)])
