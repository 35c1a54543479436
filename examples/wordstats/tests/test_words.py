import unittest

from wordstats.words import normalise, words


class Words(unittest.TestCase):
    def test_case_and_outer_punctuation_go(self):
        self.assertEqual(normalise('"Don\'t!"'), "don't")

    def test_punctuation_alone_is_no_word(self):
        self.assertEqual(words("Tea, - more\ntea."), ["tea", "more", "tea"])
